//go:build e2e && programs

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// attempt is a client with a bundle that connects to a name.
type attempt struct {
	bundle, name string
	isAccepted   bool
}

// expectOfEveryClient serves the files on loopback, and makes each attempt with Go, OpenSSL and Java.
func (w workshop) expectOfEveryClient(files Map, attempts ...attempt) {
	w.T.Helper()
	server := newWebhook()
	server.load(w.env, files)
	server.StartTLS()
	defer server.Close()
	program, err := filepath.Abs("e2e/testdata/Client.java")
	w.Must(err)
	javaArgs, chain := []string{program, fmt.Sprint(server.Listener.Addr().(*net.TCPAddr).Port)}, w.write("chain.pem", files["tls.crt"])
	var want []string
	for i, a := range attempts {
		bundle := w.write(fmt.Sprint("bundle-", i), a.bundle)
		javaArgs, want = append(javaArgs, bundle, a.name), append(want, map[bool]string{true: "accepted", false: "refused"}[a.isAccepted])

		connection, err := (&tls.Dialer{Config: &tls.Config{RootCAs: poolOf(a.bundle), ServerName: a.name}}).DialContext(w.T.Context(), "tcp", server.Listener.Addr().String())
		Equal(w.T, fmt.Sprintf("whether Go accepts attempt %d (%v)", i, err), err == nil, a.isAccepted)
		if err == nil {
			w.Must(connection.Close())
		}
		_, err = w.try("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-no-CApath", "-no-CAstore", "-CAfile", bundle, "-untrusted", chain, "-verify_hostname", a.name, chain)
		Equal(w.T, fmt.Sprintf("whether OpenSSL accepts attempt %d (%v)", i, err), err == nil, a.isAccepted)
	}
	Equal(w.T, "Java's answers", strings.Fields(w.run("java", javaArgs...)), want)
}

func poolOf(bundle string) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(bundle))
	return pool
}

func TestProgramsAcceptAnIssuedChainForItsNamesAlone(t *testing.T) {
	w := workshop{newIssuingEnv(t, cluster.Options{}), t.TempDir()}
	w.start(issuingArgs...)
	w.Service("default/web", servingCert, "web-tls")
	first := w.ExpectNew(Named("Secret", "default/web-tls"), "tls.crt")
	forEachName := func(bundles ...string) (attempts []attempt) {
		for _, bundle := range bundles {
			for _, name := range []string{"web.default.svc", "web.default.svc.cluster.local", "pod-0.web.default.svc", "pod-0.web.default.svc.cluster.local"} {
				attempts = append(attempts, attempt{bundle, name, true}, attempt{bundle, strings.Replace(name, "default", "other", 1), false})
			}
		}
		return attempts
	}
	w.expectOfEveryClient(first.Data, forEachName(first.Data["ca.crt"])...)

	t.Log("After as many rotations as are promised, the first bundle still works with the last certificate, and the reverse.")
	last := first
	for range 4 {
		w.rotateCA(0, "--yes")
		last = w.ExpectNew(last, "tls.key")
	}
	w.expectOfEveryClient(last.Data, forEachName(first.Data["ca.crt"], last.Data["ca.crt"])...)
	w.rotateCA(0, "--compromised", "--yes")
	clean := w.ExpectNew(last, "tls.key")
	w.expectOfEveryClient(first.Data, attempt{last.Data["ca.crt"], "web.default.svc", true}, attempt{clean.Data["ca.crt"], "web.default.svc", false})
}

// expectJavaToServe connects to a Java server that has the keystore.
func (w workshop) expectJavaToServe(store, password, bundle, name string) {
	w.T.Helper()
	address := cluster.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	server, err := cluster.Spawn("java", "-Djavax.net.ssl.keyStore="+w.write("keystore.p12", store), "-Djavax.net.ssl.keyStorePassword="+password, "e2e/testdata/Server.java", port)
	w.Must(err)
	defer server.Kill()
	w.Must(server.Await(w.T.Context(), patience, func() error {
		connection, err := (&tls.Dialer{Config: &tls.Config{RootCAs: poolOf(bundle), ServerName: name}}).DialContext(w.T.Context(), "tcp", address)
		if err == nil {
			w.T.Cleanup(func() { _ = connection.Close() }) // The server has gone by then.
		}
		return err
	}))
	Equal(w.T, "the server's exit code after\n"+server.Output(0), server.Wait(), 0)
}

func TestProgramsRecipeForAJavaKeystore(t *testing.T) {
	w := workshop{newIssuingEnv(t, cluster.Options{}), t.TempDir()}
	w.Namespaces("shop")
	w.start(issuingArgs...)
	w.pipe(w.exampleUnder("building.md", "Java keystores"), "apply", "-f", "-")
	secret := w.ExpectNew(Named("Secret", "shop/shop-keystore"), "keystore.p12")
	w.expectJavaToServe(secret.Data["keystore.p12"], secret.Data["password"], secret.Data["ca.crt"], "shop.shop.svc")
	w.expectSilentRestart(issuingArgs...)

	t.Log("The keystore follows a rotation of the CA, and an old client accepts it.")
	w.rotateCA(0, "--yes")
	renewed := w.ExpectNew(secret, "keystore.p12")
	w.expectJavaToServe(renewed.Data["keystore.p12"], secret.Data["password"], secret.Data["ca.crt"], "shop.shop.svc")

	t.Log("It keeps its password when the Service and the issued Secret are created again.")
	w.kubectl("delete", "service/shop", "secret/shop-tls", "--namespace=shop", "--ignore-not-found")
	w.pipe(w.exampleUnder("building.md", "Java keystores"), "apply", "-f", "-")
	Equal(t, "whether the password is the same", w.ExpectNew(renewed, "keystore.p12").Data["password"] == secret.Data["password"], true)
}

func TestProgramsKeytoolReadsEveryProfile(t *testing.T) {
	w := workshop{newEnv(t, cluster.Options{}), t.TempDir()}
	w.start()
	root := certtest.NewCA()
	w.Create(Secret("default/root", Map{"ca.crt": root.PEM}, allowInject, "default"))
	expectListed := func(store Object, key, entry, cipher string, password ...string) {
		t.Helper()
		w.Create(store)
		file := w.write(key, w.ExpectNew(store, key).Data[key])
		Contains(t, w.run("keytool", append([]string{"-J-Duser.language=en", "-list", "-keystore", file}, password...)...), "contains 1 entry", entry)
		if cipher != "" {
			Contains(t, w.run("openssl", "pkcs12", "-info", "-noout", "-in", file, "-passin", "pass:changeit"), cipher)
		}
	}
	trust := func(name string) Object {
		return Secret("default/"+name, nil, injectFrom, "root", "keyferry.io/inject-ca-pkcs12", "trust.p12")
	}
	keys := func(name string, kind certtest.KeyKind) Object {
		leaf := root.Issue(certtest.Spec{Key: kind})
		return Secret("default/"+name, Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM}, keystoreKey, "keys.p12")
	}
	const profile, legacy, modern = "keyferry.io/pkcs12-profile", "TripleDES", "AES-256"
	expectListed(trust("default-trust"), "trust.p12", "trustedCertEntry", legacy, "-storepass", "changeit")
	expectListed(trust("modern-trust").Annotated(profile, "modern"), "trust.p12", "trustedCertEntry", modern, "-storepass", "changeit")
	expectListed(trust("open-trust").Annotated(profile, "passwordless"), "trust.p12", "trustedCertEntry", "", "-protected")
	expectListed(keys("default-keys", certtest.RSAPKCS1), "keys.p12", "PrivateKeyEntry", modern, "-storepass", "changeit")
	expectListed(keys("legacy-keys", certtest.ECDSASEC1).Annotated(profile, "legacy"), "keys.p12", "PrivateKeyEntry", legacy, "-storepass", "changeit")
	w.expectSilentRestart()
}
