package certs

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// This file is the one check of a certificate and its key, for copies, filled targets, Routes and Kong.

// temporaryIssuer signs the certificate that cert-manager puts into a Secret until the real one is issued. Its key is thrown away at once.
const temporaryIssuer = "cert-manager.local"

// grade orders pairs by their use. No pair is replaced by one of a lower grade.
type grade uint8

const (
	useless grade = iota
	temporary
	// needsRepair is a pair that a server cannot load as it is. It still works in a Route and in Kong, which get it as clean PEM.
	needsRepair
	good
)

// Fitness is what the very bytes of tls.crt and tls.key tell of their use. It does not depend on the time.
type Fitness struct {
	grade grade
	// flaw is nil only for a good pair. It continues the sentence "the pair is".
	flaw                error
	notBefore, notAfter time.Time
}

// FitnessOf judges the pair in the data.
func FitnessOf(data object.Data) Fitness {
	f := Fitness{grade: good}
	leaf, flaw := load(data[corev1.TLSCertKey].Reveal(), data[corev1.TLSPrivateKeyKey].Reveal())
	if flaw != nil {
		repaired, err := ParsePair(data)
		switch {
		case errors.Is(err, ErrMismatch):
			return Fitness{flaw: fmt.Errorf("mismatched (%w)", err)}
		case err != nil:
			return Fitness{flaw: fmt.Errorf("unreadable (%w)", err)}
		}
		leaf, f = repaired.Chain[0], Fitness{grade: needsRepair, flaw: fmt.Errorf("unreadable for servers (%w)", flaw)}
	}
	if leaf.Issuer.CommonName == temporaryIssuer && !IsRoot(leaf) {
		f.grade, f.flaw = temporary, errors.New("the temporary one that cert-manager writes until it has issued the real one")
	}
	f.notBefore, f.notAfter = leaf.NotBefore, leaf.NotAfter
	return f
}

// load reads a pair as OpenSSL and Go's crypto/tls do, which repair nothing, and take the first certificate and the first key. It fails if either would.
func load(chain, key string) (leaf *x509.Certificate, err error) {
	const advice = "begin each PEM block on a line of its own, with no indentation or byte order mark"
	blocks := decodeAsItIs([]byte(chain))
	// Go passes over a damaged block, and OpenSSL stops there.
	isDamaged := len(blocks) != strings.Count("\n"+strings.TrimPrefix(chain, "\ufeff"), "\n-----BEGIN ")
	blocks = slices.DeleteFunc(blocks, func(block *pem.Block) bool { return block.Type != certificateBlock })
	if isDamaged || len(blocks) == 0 {
		return nil, errors.New("in tls.crt, " + advice)
	}
	// Go parses only the leaf, and OpenSSL takes what Go would refuse in the others.
	for _, block := range blocks[1:] {
		if _, _, err := parseAnyCertificate(block.Bytes); err != nil {
			return nil, err
		}
	}
	if leaf, err = new(parser).parse(blocks[0].Bytes); err != nil {
		return nil, err
	}
	keys := slices.DeleteFunc(decodeAsItIs([]byte(key)), func(block *pem.Block) bool { return !isPrivateKey(block) })
	if len(keys) == 0 {
		return nil, errors.New("put the key into tls.key, and " + advice)
	}
	if _, _, err := findKey(leaf, keys[:1]); err != nil {
		return nil, errors.New("the first key in tls.key must be that of the first certificate in tls.crt")
	}
	if !slices.Contains([]string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"}, keys[0].Type) {
		return nil, errors.New("OpenSSL does not know the label of the key; have openssl pkey write it")
	}
	return leaf, nil
}

func (f Fitness) at(now time.Time) (grade, error) {
	switch {
	case f.grade == useless:
	case now.After(f.notAfter):
		return useless, fmt.Errorf("expired (since %s)", f.notAfter.UTC().Format(time.RFC3339))
	case now.Before(f.notBefore):
		return useless, fmt.Errorf("not valid yet (until %s)", f.notBefore.UTC().Format(time.RFC3339))
	}
	return f.grade, f.flaw
}

// Replacing says why the pair must not replace that in the present data, and how long until time alone may end that. The refusal is nil if it may.
func (f Fitness) Replacing(present object.Data, now time.Time) (holdsFor time.Duration, refusal error) {
	offered, flaw := f.at(now)
	if offered == good {
		return 0, nil
	}
	kept := FitnessOf(present)
	if has, _ := kept.at(now); has <= offered {
		return 0, nil
	}
	until := kept.notAfter
	if now.Before(f.notBefore) && f.notBefore.Before(until) {
		until = f.notBefore
	}
	return until.Sub(now) + time.Second, flaw
}
