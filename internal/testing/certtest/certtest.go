// Package certtest makes certificates for tests, the demo and the benchmark.
package certtest

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Host is a name that every leaf is valid for.
const Host = "shop.apps.example.com"

// KeyKind is an algorithm and its encoding.
type KeyKind string

// The kinds of key.
const (
	ECDSAPKCS8 KeyKind = "ECDSA PKCS#8"
	ECDSASEC1  KeyKind = "ECDSA SEC1"
	RSAPKCS1   KeyKind = "RSA PKCS#1"
	RSAPKCS8   KeyKind = "RSA PKCS#8"
	Ed25519    KeyKind = "Ed25519"
)

// Spec describes a certificate. The zero Spec is an ECDSA leaf that lives a year.
type Spec struct {
	CA        bool
	Key       KeyKind
	Lifetime  time.Duration
	Signature x509.SignatureAlgorithm
	// Start is how long from now it becomes valid. The default is two days ago.
	Start time.Duration
	// Subject is the common name. The default is a random one.
	Subject string
	// Edit changes the certificate before it is signed. It may be nil.
	Edit func(*x509.Certificate)
	// EmptyURIs adds that many names, which are small as bytes and large once they are parsed.
	EmptyURIs int
}

// Certificate is a certificate with its key.
type Certificate struct {
	PEM, KeyPEM string
	X509        *x509.Certificate
	key         crypto.Signer
}

// NewCA returns a self-signed CA.
func NewCA() *Certificate {
	return SelfSigned(Spec{CA: true})
}

// SelfSigned returns a certificate that is its own issuer.
func SelfSigned(spec Spec) *Certificate {
	return issue(spec, nil)
}

// Issue returns a certificate that c has signed.
func (c *Certificate) Issue(spec Spec) *Certificate {
	return issue(spec, c)
}

// CrossSign returns a certificate that c has signed, with the name and key of another CA.
func (c *Certificate) CrossSign(ca *Certificate) *Certificate {
	der := must(x509.CreateCertificate(rand.Reader, ca.X509, c.X509, ca.key.Public(), c.key))
	return &Certificate{PEM: encode("CERTIFICATE", der), KeyPEM: ca.KeyPEM, X509: must(x509.ParseCertificate(der)), key: ca.key}
}

// TLSData issues a leaf, and returns it as cert-manager would store it.
func (c *Certificate) TLSData() map[string]string {
	leaf := c.Issue(Spec{})
	return map[string]string{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM, "ca.crt": c.PEM}
}

func issue(spec Spec, issuer *Certificate) *Certificate {
	c := &Certificate{}
	c.key, c.KeyPEM = newKey(spec.Key)
	c.X509 = &x509.Certificate{
		Subject:               pkix.Name{CommonName: cmp.Or(spec.Subject, rand.Text())},
		NotBefore:             time.Now().Add(cmp.Or(spec.Start, -48*time.Hour)),
		NotAfter:              time.Now().Add(cmp.Or(spec.Lifetime, 365*24*time.Hour)),
		IsCA:                  spec.CA,
		BasicConstraintsValid: true,
		SignatureAlgorithm:    spec.Signature,
	}
	if !spec.CA {
		c.X509.DNSNames, c.X509.ExtKeyUsage = []string{"*.apps.example.com"}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		c.X509.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	c.X509.URIs = slices.Repeat([]*url.URL{{}}, spec.EmptyURIs)
	if spec.Edit != nil {
		spec.Edit(c.X509)
	}
	issuer = cmp.Or(issuer, c)
	der := must(x509.CreateCertificate(rand.Reader, c.X509, issuer.X509, c.key.Public(), issuer.key))
	c.X509, c.PEM = must(x509.ParseCertificate(der)), encode("CERTIFICATE", der)
	return c
}

// rsaKey is shared, since making one is slow.
var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func newKey(kind KeyKind) (key crypto.Signer, text string) {
	switch kind {
	case RSAPKCS1:
		return rsaKey(), encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey()))
	case ECDSASEC1:
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		return key, encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
	case RSAPKCS8:
		key = rsaKey()
	case Ed25519:
		key = ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	default:
		key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	return key, encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func encode(blockType string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Handshake serves a Route's fields as a router does, and connects as a client that trusts only root.
func Handshake(ctx context.Context, route map[string]string, root *Certificate) error {
	served, err := tls.X509KeyPair([]byte(route["certificate"]+"\n"+route["caCertificate"]), []byte(route["key"]))
	if err != nil {
		return err
	}
	return handshake(ctx, served, root.PEM, Host)
}

// Connect serves a Secret's tls.crt and tls.key, and connects to that name as a client that trusts only the bundle.
func Connect(ctx context.Context, secret map[string]string, bundle, name string) error {
	served, err := tls.X509KeyPair([]byte(secret["tls.crt"]), []byte(secret["tls.key"]))
	if err != nil {
		return err
	}
	return handshake(ctx, served, bundle, name)
}

// Parse returns the certificates of some PEM.
func Parse(text string) []*x509.Certificate {
	var all []*x509.Certificate
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, must(x509.ParseCertificate(block.Bytes)))
	}
	return all
}

func handshake(ctx context.Context, served tls.Certificate, bundle, name string) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(bundle))
	near, far := net.Pipe()
	_ = near.SetDeadline(time.Now().Add(10 * time.Second))
	server := make(chan error, 1)
	go func() {
		defer far.Close()
		server <- tls.Server(far, &tls.Config{Certificates: []tls.Certificate{served}, SessionTicketsDisabled: true}).HandshakeContext(ctx)
	}()
	err := tls.Client(near, &tls.Config{RootCAs: roots, ServerName: name}).HandshakeContext(ctx)
	return errors.Join(err, near.Close(), <-server)
}
