package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Java refuses a whole truststore for one certificate that it cannot parse.

const (
	ecKey  = "1.2.840.10045.2.1"
	rsaKey = "1.2.840.113549.1.1.1"
	// javaMinRSABits is the least that Java makes a key object of.
	javaMinRSABits = 505
)

// javaCurves matches those of SEC 2, those of X9.62 with a prime field or a trinomial basis, and the Brainpool curves that are not twisted.
var javaCurves = regexp.MustCompile(`^(1\.3\.132\.0\.\d+|1\.2\.840\.10045\.3\.(1\.[1-7]|0\.(5|6|7|11|12|13|18|20))|1\.3\.36\.3\.3\.2\.8\.1\.1\.(1|3|5|7|9|11|13))$`)

// CheckForJava says why Java cannot read the certificate, or returns nil.
func CheckForJava(certificate *x509.Certificate) error {
	var c struct {
		Signed struct {
			Version                                   int `asn1:"optional,explicit,default:0,tag:0"`
			SerialNumber, Algorithm, Issuer, Validity asn1.RawValue
			Subject                                   asn1.RawValue
			Key                                       struct {
				Algorithm pkix.AlgorithmIdentifier
				Bits      asn1.BitString
			}
			IssuerID   asn1.BitString   `asn1:"optional,tag:1"`
			SubjectID  asn1.BitString   `asn1:"optional,tag:2"`
			Extensions []pkix.Extension `asn1:"optional,explicit,tag:3"`
		}
	}
	if _, err := asn1.Unmarshal(certificate.Raw, &c); err != nil {
		return errors.New("its key or its extensions are damaged")
	}
	extensions := sets.New[string]()
	for _, extension := range c.Signed.Extensions {
		extensions.Insert(extension.Id.String())
	}
	switch {
	case len(extensions) < len(c.Signed.Extensions):
		return errors.New("it has an extension twice")
	case len(c.Signed.Issuer.Bytes) == 0:
		return errors.New("its issuer is empty")
	case len(c.Signed.Subject.Bytes) == 0 && !slices.ContainsFunc(c.Signed.Extensions, isCriticalListOfNames):
		return errors.New("its subject is empty, and its alternative names are not marked as critical")
	}
	return checkKeyForJava(c.Signed.Key.Algorithm, c.Signed.Key.Bits.Bytes)
}

func checkKeyForJava(algorithm pkix.AlgorithmIdentifier, key []byte) error {
	switch algorithm.Algorithm.String() {
	case ecKey:
		var curve asn1.ObjectIdentifier
		if _, err := asn1.Unmarshal(algorithm.Parameters.FullBytes, &curve); err != nil || !javaCurves.MatchString(curve.String()) {
			return errors.New("its EC key has explicit parameters, or a curve that Java does not know")
		}
		const uncompressed = 4
		if len(key) == 0 || key[0] != uncompressed {
			return errors.New("its EC key is a compressed point")
		}
	case rsaKey:
		var public struct{ Modulus, Exponent *big.Int }
		if _, err := asn1.Unmarshal(key, &public); err != nil || public.Modulus.BitLen() < javaMinRSABits {
			return errors.New("its RSA key is damaged, or shorter than 512 bits")
		}
	}
	return nil
}

func isCriticalListOfNames(extension pkix.Extension) bool {
	const subjectAltName = "2.5.29.17"
	return extension.Critical && extension.Id.String() == subjectAltName
}
