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
