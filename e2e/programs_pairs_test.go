//go:build e2e && programs

package e2e

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// opensslLoads has Python make the calls to OpenSSL by which servers such as nginx load the files. The openssl command reads them in another way.
func (w workshop) opensslLoads(pair Map) bool {
	w.T.Helper()
	const load = "import ssl, sys; ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(sys.argv[1], sys.argv[2], '')"
	_, err := w.try("python3", "-c", load, w.write("judged.crt", pair["tls.crt"]), w.write("judged.key", pair["tls.key"]))
	if err != nil {
		Contains(w.T, err.Error(), "ssl.SSLError")
	}
	return err == nil
}

func TestProgramsAgreeWithTheCheckOfPairs(t *testing.T) {
	w := workshop{newEnv(t, cluster.Options{}), t.TempDir()}
	w.start()
	w.Namespaces("team-a")
	root := w.issue("root", nil, curve("P-256"))
	leaf, rsa, other := w.issue("leaf", root, curve("P-256")), w.issue("rsa", root, "-newkey rsa:2048"), w.issue("other", root, curve("P-256"))
	pss, odd := w.issue("pss", root, "-newkey rsa-pss"), w.issue("odd", root, curve("brainpoolP256r1"))
	indent := func(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }
	pairs := map[string][2]string{
		"plain":                    {leaf.crt + root.crt, leaf.key},
		"crlf":                     {strings.ReplaceAll(leaf.crt+root.crt, "\n", "\r\n"), strings.ReplaceAll(leaf.key, "\n", "\r\n")},
		"no-last-line-break":       {strings.TrimSpace(leaf.crt), strings.TrimSpace(leaf.key)},
		"with-text":                {w.run("openssl", "x509", "-in", "leaf.crt", "-text") + "subject=CN = root\n" + root.crt, "Bag Attributes\n" + leaf.key},
		"dh-parameters":            {rsa.crt + w.run("openssl", "genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt", "group:ffdhe2048"), rsa.key},
		"request":                  {leaf.crt + w.run("openssl", "req", "-new", "-key", "leaf.key", "-subj", "/CN=leaf"), leaf.key},
		"negative-root":            {leaf.crt + certtest.Odd("negative-serial"), leaf.key},
		"all-in-both":              {leaf.key + leaf.crt + root.crt, leaf.crt + leaf.key},
		"ec-parameters":            {leaf.crt, w.run("openssl", "ecparam", "-name", "P-256") + w.run("openssl", "pkey", "-in", "leaf.key", "-traditional")},
		"pkcs1":                    {rsa.crt, w.run("openssl", "pkey", "-in", "rsa.key", "-traditional")},
		"second-key":               {leaf.crt, leaf.key + other.key},
		"indented-root":            {leaf.crt + indent(root.crt), leaf.key},
		"rsa-pss":                  {pss.crt, pss.key},
		"joined":                   {strings.TrimSpace(leaf.crt) + root.crt, leaf.key},
		"joined-later":             {leaf.crt + strings.TrimSpace(root.crt) + root.crt, leaf.key},
		"indented":                 {indent(leaf.crt), leaf.key},
		"indented-key":             {leaf.crt, indent(leaf.key)},
		"byte-order-mark":          {"\ufeff" + leaf.crt, leaf.key},
		"escaped-line-breaks":      {strings.ReplaceAll(leaf.crt, "\n", `\n`), leaf.key},
		"cut-root":                 {leaf.crt + root.crt[:200], leaf.key},
		"damaged-root":             {leaf.crt + "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", leaf.key},
		"root-first":               {root.crt + leaf.crt, leaf.key},
		"other-key-first":          {leaf.crt, other.key + leaf.key},
		"key-only-in-the-chain":    {leaf.crt + leaf.key, "unused"},
		"encrypted-key":            {leaf.crt, w.run("openssl", "pkey", "-in", "leaf.key", "-aes256", "-passout", "pass:secret")},
		"made-up-label":            {leaf.crt, strings.ReplaceAll(leaf.key, "PRIVATE KEY", "ECDSA PRIVATE KEY")},
		"curve-that-go-cannot-use": {odd.crt, odd.key},
	}
	good := Map{"tls.crt": other.crt, "tls.key": other.key}
	for name := range pairs {
		w.Create(Secret("default/"+name, good, to, "team-a"))
	}
	for name, pair := range pairs {
		source, renewed := Named("Secret", "default/"+name), Map{"tls.crt": pair[0], "tls.key": pair[1]}
		w.ExpectData(source.In("team-a"), good)
		w.SetData(source, renewed)
		_, refusal := tls.X509KeyPair([]byte(pair[0]), []byte(pair[1]))
		loads := w.opensslLoads(renewed)
		t.Log(name, "OpenSSL:", loads, "Go:", refusal == nil)
		// Whoever has a key for RSA-PSS issued serves it with OpenSSL.
		if loads && (refusal == nil || name == "rsa-pss") {
			w.ExpectData(source.In("team-a"), renewed)
			delete(pairs, name)
		}
	}
	Equal(t, "number of pairs that a judge refuses", len(pairs), 14)
	for name := range pairs {
		w.ExpectWarning(Named("Secret", "default/"+name), "InvalidCertificate")
		w.ExpectData(Named("Secret", "team-a/"+name), good)
	}
}

func TestProgramsServeAKeystoreWhoseIntermediateIsOnlyInTheBundle(t *testing.T) {
	w := workshop{newEnv(t, cluster.Options{}), t.TempDir()}
	w.start()
	root := w.issue("root", nil, curve("P-256"))
	issuer := w.issue("issuer", root, curve("P-256"))
	leaf := w.issue("leaf", issuer, curve("P-256")+" -addext basicConstraints=CA:false")
	secret := Secret("default/s", Map{"tls.crt": leaf.crt, "tls.key": leaf.key, "ca.crt": root.crt + issuer.crt}, keystoreKey, "store.p12")
	w.Create(secret)
	w.expectJavaToServe(w.ExpectNew(secret, "store.p12").Data["store.p12"], "changeit", root.crt, certtest.Host)

	t.Log("keyferry writes no store for a pair that keytool cannot read from one of OpenSSL's.")
	nameless := w.issue("nameless", issuer, curve("P-256")+" -subj /")
	w.run("openssl", "pkcs12", "-export", "-in", "nameless.crt", "-inkey", "nameless.key", "-passout", "pass:changeit", "-out", "nameless.p12")
	_, err := w.try("keytool", "-list", "-keystore", "nameless.p12", "-storepass", "changeit")
	Equal(t, "whether keytool fails", err != nil, true)
	w.SetData(secret, Map{"tls.crt": nameless.crt, "tls.key": nameless.key})
	w.ExpectWarning(secret, "InvalidCertificate", "its subject is empty")
}

func TestProgramsAcceptTheManualsCAAndACertificateForAClient(t *testing.T) {
	w := workshop{newIssuingEnv(t, cluster.Options{}), t.TempDir()}
	request, _, _ := strings.Cut(w.blocksUnder("tls.md", "Creating the service CA", "sh")[0], "kubectl")
	w.run("sh", "-ec", request)
	w.Create(Secret("default/ca", Map{"tls.crt": w.read("ca.crt"), "tls.key": w.read("ca.key")}))
	w.start("--controllers=*,servingcert", "--ca-namespace=default", "--ca-secret=ca")
	w.Service("default/web", servingCert, "web-tls", "keyferry.io/serving-cert-usages", "server,client")
	issued := w.ExpectNew(Named("Secret", "default/web-tls"), "tls.crt")
	// OpenSSL is asked with -x509_strict, which Python has set since 3.13.
	w.expectOfEveryClient(issued.Data, attempt{issued.Data["ca.crt"], "web.default.svc", true})
	w.run("openssl", "verify", "-x509_strict", "-purpose", "sslclient", "-no-CApath", "-no-CAstore", "-CAfile", "ca.crt", "chain.pem")
}

func TestProgramsRecipeForPublicRoots(t *testing.T) {
	w := workshop{newEnv(t, cluster.Options{}), t.TempDir()}
	w.Namespaces("platform")
	w.start()
	for range 2 {
		w.shell(0, w.blocksUnder("tls.md", "Public roots beside your own", "sh")[0], nil)
	}
	target := ConfigMap("default/trust", nil, injectFrom, "configmap:platform/public-roots")
	w.Create(target)
	bundle := certs.Salvage(w.ExpectNew(target, "ca.crt").Data["ca.crt"])
	Equal(t, "roots", bundle.PEM(""), certs.Salvage(string(w.env.read(systemBundle))).Unexpired(time.Now()).PEM(""))
	Lacks(t, w.status(w.Admin, 0), "is still passed on")
}
