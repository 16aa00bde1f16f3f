package propagation_test

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	keystoreKey = "keyferry.io/keystore-pkcs12"
	passwordKey = "keyferry.io/keystore-password-key"
	profileKey  = "keyferry.io/pkcs12-profile"
)

func TestKeystoreChangesOnlyWithItsContent(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		root := certtest.NewCA()
		issuer := root.Issue(certtest.Spec{CA: true})
		leaf := issuer.Issue(certtest.Spec{Key: certtest.RSAPKCS1})
		source := Secret("src/tls", Map{"tls.crt": leaf.PEM + issuer.PEM, "tls.key": leaf.KeyPEM}, allow, "*")
		target := Secret("team-a/t", nil, from, source.Path(), keystoreKey, " store.p12\n", to, "team-b")
		h.Create(source, target)
		last := target
		expectNewStore := func(chain int) {
			t.Helper()
			last = h.ExpectNew(last, "store.p12")
			_, certificate, issuers, err := pkcs12.DecodeChain([]byte(last.Data["store.p12"]), cmp.Or(last.Data["password"], "changeit"))
			h.Must(err)
			Equal(t, "certificate", certificate.Raw, certtest.Parse(last.Data["tls.crt"])[0].Raw)
			Equal(t, "length of the chain", 1+len(issuers), chain)
			h.Start()
			h.ExpectUnchanged(last)
			h.ExpectData(target.In("team-b"), last.Data)
		}
		expectNewStore(2)
		h.Annotate(target, generate, "password", passwordKey, "password")
		expectNewStore(2)
		h.Annotate(target, profileKey, "Legacy")
		expectNewStore(2)
		h.SetData(source, root.TLSData())
		expectNewStore(1)

		t.Log("A store that someone has changed is repaired.")
		h.Edit(target, func(o *Object) { o.Data["store.p12"] = "damaged" })
		h.ExpectData(target, last.Data)
	})
}

func TestKeystoreNeedsAPairAndAPasswordThatJavaTakes(t *testing.T) {
	run(t, func(h *harness.Harness) {
		target := Secret("team-a/t", Map{"tls.crt": "", "tls.key": ""}, keystoreKey, "store.p12", passwordKey, "password")
		h.Create(target)
		h.ExpectWarning(target, "InvalidCertificate", "needs a certificate with its key")
		data := certtest.NewCA().TLSData()
		for _, password := range []string{"", "from-echo\n", "pässword"} {
			data["password"] = password
			h.SetData(target, data)
			h.ExpectWarning(target, "SourceUnusable", "printable ASCII")
			h.ExpectData(target, data)
		}
	})
}

func TestKeystoreHasTheWholeChainOrIsNotWritten(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := certtest.NewCA()
		issuer := root.Issue(certtest.Spec{CA: true})
		leaf := issuer.Issue(certtest.Spec{})
		target := Secret("team-a/t", Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM, "ca.crt": root.PEM + issuer.PEM}, keystoreKey, "store.p12")
		h.Create(target)
		filled := h.ExpectNew(target, "store.p12")
		_, _, issuers, err := pkcs12.DecodeChain([]byte(filled.Data["store.p12"]), "changeit")
		h.Must(err)
		Equal(t, "issuers", certs.Bundle(issuers).PEM(""), issuer.PEM)

		nameless := certtest.SelfSigned(certtest.Spec{Edit: func(c *x509.Certificate) { c.Subject = pkix.Name{} }})
		h.Edit(target, func(o *Object) { o.Data["tls.crt"], o.Data["tls.key"] = nameless.PEM, nameless.KeyPEM })
		h.ExpectWarning(target, "InvalidCertificate", "a JVM cannot read certificate 1")
		Equal(t, "the store", h.Get(target).Data["store.p12"], filled.Data["store.p12"])
	})
}
