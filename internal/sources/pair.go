package sources

import (
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// pair is the values of tls.crt and tls.key.
type pair struct{ certificate, key object.Value }

func pairIn(data object.Data) pair {
	return pair{data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]}
}

// validity is when a pair expires, or why it is of no use at any time.
type validity struct {
	notAfter time.Time
	err      error
}

func (p pair) validity() validity {
	parsed, err := certs.ParsePair(object.Data{corev1.TLSCertKey: p.certificate, corev1.TLSPrivateKeyKey: p.key})
	switch {
	case errors.Is(err, certs.ErrMismatch):
		return validity{err: fmt.Errorf("mismatched (%w)", err)}
	case err != nil:
		return validity{err: fmt.Errorf("unreadable (%w)", err)}
	}
	return validity{notAfter: parsed.Chain[0].NotAfter}
}

func (v validity) at(now time.Time) error {
	if v.err == nil && now.After(v.notAfter) {
		return fmt.Errorf("expired (since %s)", v.notAfter.UTC().Format(time.RFC3339))
	}
	return v.err
}

// lastPair remembers one pair for each version of a source, which as a rule all its targets get.
type lastPair struct {
	mu sync.Mutex
	pair
	known validity
}

var lastPairOf = informers.MemoizeLoaded(func(*informers.Loaded) (*lastPair, error) { return &lastPair{}, nil })

func validityFrom(source *informers.Loaded, p pair) validity {
	last, _ := lastPairOf(source)
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.pair != p || last.known == (validity{}) {
		last.pair, last.known = p, p.validity()
	}
	return last.known
}

// KeepGoodPair returns a Warning if the next data would replace a target's good certificate with a bad
// one, and else nil. The Warning holds until that certificate expires, which is after the given time.
func KeepGoodPair(source *informers.Loaded, target object.Ref, present, next object.Data, now time.Time) (warning *plan.Finding, holdsFor time.Duration) {
	old, incoming, offered := pairIn(present), pairIn(next), pairIn(source.Data)
	// Whoever stops sharing a private key must not be held up.
	isWithheld := incoming.certificate.Empty() && !offered.certificate.Empty() || incoming.key.Empty() && !offered.key.Empty()
	isNoPair := incoming.certificate.Empty() && incoming.key.Empty()
	if source.Rules.SkipsValidation || incoming == old || old.certificate.Empty() || isWithheld || isNoPair {
		return nil, 0
	}
	fault := validityFrom(source, incoming).at(now)
	if fault == nil {
		return nil, 0
	}
	kept := old.validity()
	if kept.at(now) != nil {
		return nil, 0
	}
	return new(plan.About(source).Warning(plan.InvalidCertificate,
		`the target keeps its good certificate, since the new pair is %v; correct the source, or annotate it with keyferry.io/validate=false`, fault).For(target)), kept.notAfter.Sub(now) + time.Second
}
