//go:build e2e && programs

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// systemBundle is Debian's, from the package ca-certificates.
const systemBundle = "/etc/ssl/certs/ca-certificates.crt"

// workshop is a folder in which a test runs other programs.
type workshop struct {
	*env
	dir string
}

func (w workshop) write(name, text string) string {
	path := filepath.Join(w.dir, name)
	w.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w workshop) read(name string) string {
	text, err := os.ReadFile(filepath.Join(w.dir, name))
	w.Must(err)
	return string(text)
}

func (w workshop) try(program string, args ...string) (string, error) {
	cmd := exec.CommandContext(w.T.Context(), program, args...)
	cmd.Dir = w.dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return string(output), nil
}

func (w workshop) run(program string, args ...string) string {
	w.T.Helper()
	output, err := w.try(program, args...)
	w.Must(err)
	return output
}

// issued is a certificate and key that openssl has made, in the files name.crt and name.key.
type issued struct{ name, crt, key string }

// issue makes a certificate with those options of openssl req. Without an issuer it is self-signed.
func (w workshop) issue(name string, issuer *issued, options string) *issued {
	args := []string{"req", "-x509", "-nodes", "-subj", "/CN=" + name, "-keyout", name + ".key", "-out", name + ".crt", "-addext", "subjectAltName=DNS:" + certtest.Host}
	if issuer != nil {
		args = append(args, "-CA", issuer.name+".crt", "-CAkey", issuer.name+".key")
	}
	w.run("openssl", append(args, strings.Fields(options)...)...)
	return &issued{name, w.read(name + ".crt"), w.read(name + ".key")}
}

func curve(name string) string {
	return "-newkey ec -pkeyopt ec_paramgen_curve:" + name
}

// haproxyArgs returns the command that serves a Route's fields as the router does, at OpenSSL's security level 1.
func (w workshop) haproxyArgs(route Map, address string) []string {
	joined := w.write("route.pem", route["certificate"]+"\n"+route["caCertificate"]+"\n"+route["key"])
	openssl := w.write("openssl.cnf", "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\nCipherString = DEFAULT:@SECLEVEL=1\n")
	config := w.write("haproxy.cfg", fmt.Sprintf(
		"global\n  maxconn 10\n  nbthread 1\nfrontend route\n  mode http\n  timeout client 1m\n  bind %s ssl crt %s\n  http-request return status 200\n", address, joined))
	return []string{"OPENSSL_CONF=" + openssl, "haproxy", "-db", "-f", config}
}

// expectServed has HAProxy serve the Route. A client that trusts only the root must get that many certificates, each once.
func (w workshop) expectServed(route Map, root *issued, count int) {
	w.T.Helper()
	address := cluster.FreeAddress()
	haproxy, err := cluster.Spawn("env", w.haproxyArgs(route, address)...)
	w.Must(err)
	defer haproxy.Kill()

	dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: certtest.Host}}
	dialer.Config.RootCAs.AppendCertsFromPEM([]byte(root.crt))
	var served []string
	w.Must(haproxy.Await(w.T.Context(), patience, func() error {
		connection, err := dialer.DialContext(w.T.Context(), "tcp", address)
		if err != nil {
			return err
		}
		defer connection.Close()
		for _, certificate := range connection.(*tls.Conn).ConnectionState().PeerCertificates {
			served = append(served, string(certificate.Raw))
		}
		return nil
	}))
	distinct := slices.Compact(slices.Sorted(slices.Values(served)))
	Equal(w.T, "certificates served, and distinct ones", []int{len(served), len(distinct)}, []int{count, count})
	Equal(w.T, "certificates that Java gets", strings.Count(w.run("keytool", "-printcert", "-rfc", "-sslserver", address), "BEGIN CERTIFICATE"), count)
}

func TestProgramsHAProxyServesWhatIsWritten(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.start()
	w := workshop{e, t.TempDir()}
	root := w.issue("root", nil, "-newkey rsa:2048")
	intermediate := w.issue("intermediate", root, curve("P-384"))
	system, err := os.ReadFile(systemBundle)
	e.Must(err)
	routes := 0
	fill := func(data Map) Object {
		routes++
		name := fmt.Sprint("default/r", routes)
		e.Create(Secret(name, data))
		return e.Route(name, edge, tlsFrom, fmt.Sprint("r", routes))
	}
	filled := func(route Object) Map {
		e.Expect(func() error { return Differ("whether the Route is filled", e.RouteTLS(route)["key"] != "", true) })
		return e.RouteTLS(route)
	}

	for _, key := range []string{"-newkey rsa:1024", "-newkey rsa:2048", "-newkey rsa:4096", curve("P-256"), curve("P-384"), curve("P-521")} {
		direct, leaf := w.issue("direct", root, key), w.issue("leaf", intermediate, key)
		own := w.issue("own", nil, key)
		traditional := w.run("openssl", "pkey", "-in", "leaf.key", "-traditional")
		for name, test := range map[string]struct {
			crt, key, ca string
			trusted      *issued
			served       int
		}{
			"self-signed, and its own CA":          {own.crt, own.key, own.crt, own, 1},
			"from the root":                        {direct.crt, direct.key, root.crt, root, 2},
			"an intermediate and no CA":            {leaf.crt + intermediate.crt, traditional, "", root, 2},
			"an intermediate and the root":         {leaf.crt + intermediate.crt, leaf.key, root.crt, root, 3},
			"the whole chain in both":              {leaf.crt + intermediate.crt + root.crt, leaf.key, root.crt + intermediate.crt, root, 3},
			"the issuers among Debian's roots":     {leaf.crt, leaf.key, intermediate.crt + string(system) + root.crt, root, 3},
			"the key in tls.crt, and a damaged CA": {leaf.key + leaf.crt + intermediate.crt, "", root.crt[:200], root, 2},
			"two keys, one under the label ECDSA":  {leaf.crt + intermediate.crt, direct.key + strings.ReplaceAll(traditional, "EC PRIVATE", "ECDSA PRIVATE"), root.crt, root, 3},
		} {
			t.Log(key, name)
			w.expectServed(filled(fill(Map{"tls.crt": test.crt, "tls.key": test.key, "ca.crt": test.ca})), test.trusted, test.served)
		}
	}

	weak := w.issue("weak", root, "-newkey rsa:768")
	for name, test := range map[string]struct {
		leaf         *issued
		chain        string
		haproxyLoads bool
	}{
		"RSA-768":                    {leaf: w.issue("a", root, "-newkey rsa:768")},
		"an RSA-768 issuer":          {leaf: w.issue("b", weak, curve("P-256")), chain: weak.crt},
		"SHA-1":                      {leaf: w.issue("c", root, "-newkey rsa:2048 -sha1")},
		"RSA-PSS over SHA-1":         {leaf: w.issue("d", root, "-newkey rsa:2048 -sha1 -sigopt rsa_padding_mode:pss")},
		"SHA-1, named as its issuer": {leaf: w.issue("e", root, "-newkey rsa:2048 -sha1 -subj /CN=root")},
		"P-224":                      {leaf: w.issue("f", root, curve("P-224")), haproxyLoads: true},
		"Ed25519":                    {leaf: w.issue("g", root, "-newkey ed25519"), haproxyLoads: true},
	} {
		t.Log(name, "is refused.")
		route := fill(Map{"tls.crt": test.leaf.crt + test.chain, "tls.key": test.leaf.key})
		e.ExpectWarning(route, "InvalidCertificate")
		e.ExpectRoute(route, nil)
		_, err := w.try("env", append(w.haproxyArgs(Map{"certificate": test.leaf.crt + test.chain, "key": test.leaf.key}, cluster.FreeAddress()), "-c")...)
		Equal(t, fmt.Sprintf("whether HAProxy would load %s (%v)", name, err), err == nil, test.haproxyLoads)
	}

	t.Log("A weak root that only ca.crt has is left out.")
	weakRoot := w.issue("weak-root", nil, "-newkey rsa:768")
	leaf := w.issue("h", weakRoot, curve("P-256"))
	route := filled(fill(Map{"tls.crt": leaf.crt, "tls.key": leaf.key, "ca.crt": weakRoot.crt}))
	w.run("env", append(w.haproxyArgs(route, cluster.FreeAddress()), "-c")...)
}

var keytoolFingerprint = regexp.MustCompile(`trustedCertEntry,\s+Certificate fingerprint \(SHA-256\): (\S+)`)

func TestProgramsKeytoolListsEveryCertificate(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	w := workshop{e, t.TempDir()}
	system, err := os.ReadFile(systemBundle)
	e.Must(err)
	twin := func() string { return certtest.SelfSigned(certtest.Spec{CA: true, Subject: "twin"}).PEM }
	roots := ConfigMap("default/roots", Map{"debian": string(system), "twins": twin() + twin(), "odd": certtest.Odd("negative-serial")}, allowInject, "default")
	annotations := []string{injectFrom, "configmap:roots#*", "keyferry.io/inject-ca-pkcs12", "truststore.p12"}
	configMap, secret := ConfigMap("default/trust", nil, annotations...), Secret("default/trust", nil, annotations...)
	e.Create(roots, configMap, secret)

	var want []string
	for rest := []byte(roots.Data["debian"] + roots.Data["twins"] + roots.Data["odd"]); strings.Contains(string(rest), "BEGIN"); {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && time.Now().After(c.NotAfter) {
			continue
		}
		want = append(want, strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(block.Bytes)), " ", ":"))
	}
	slices.Sort(want)
	Equal(t, "whether Debian's bundle is whole", len(want) > 100, true)

	e.Expect(func() error {
		store := e.Get(configMap).Binary["truststore.p12"]
		return Differ("whether both have the same store", store != "" && store == e.Get(secret).Data["truststore.p12"], true)
	})
	listing := w.run("keytool", "-J-Duser.language=en", "-list", "-storepass", "changeit", "-keystore", w.write("truststore.p12", e.Get(secret).Data["truststore.p12"]))
	var listed []string
	for _, entry := range keytoolFingerprint.FindAllStringSubmatch(listing, -1) {
		listed = append(listed, entry[1])
	}
	slices.Sort(listed)
	Equal(t, "fingerprints", listed, slices.Compact(want))
	e.expectSilentRestart()
}

// keytool has the last word on which roots must be left out.
func TestProgramsKeytoolReadsTheTruststoreWhateverTheRoots(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	w := workshop{e, t.TempDir()}
	roots := ConfigMap("default/roots", Map{"explicit": certtest.Odd("explicit-curve"), "rsa-pss": certtest.Odd("rsa-pss768")}, allowInject, "default")
	for _, name := range []string{"P-521", "secp256k1", "sect283k1", "prime239v1", "c2tnb191v1", "c2pnb163v1", "brainpoolP256r1", "brainpoolP256t1", "SM2"} {
		w.issue(name, nil, curve(name))
		roots.Data[name] = w.read(name + ".crt")
	}
	w.run("openssl", "ec", "-in", "P-521.key", "-pubout", "-conv_form", "compressed", "-out", "compressed.pub")
	roots.Data["compressed"] = w.run("openssl", "x509", "-new", "-subj", "/CN=compressed", "-key", "P-521.key", "-force_pubkey", "compressed.pub")
	roots.Data["no-issuer"] = w.run("openssl", "x509", "-new", "-subj", "/", "-key", "P-521.key")
	target := Secret("default/trust", nil, injectFrom, "configmap:roots#*", "keyferry.io/inject-ca-pkcs12", "truststore.p12")
	e.Create(roots, target)
	e.ExpectWarning(target, "InvalidCertificate", "left out of the truststore")

	listing := w.run("keytool", "-J-Duser.language=en", "-list", "-storepass", "changeit", "-keystore", w.write("truststore.p12", e.Get(target).Data["truststore.p12"]))
	for name, root := range roots.Data {
		block, _ := pem.Decode([]byte(root))
		isListed := strings.Contains(listing, strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(block.Bytes)), " ", ":"))
		if !isListed {
			_, err := w.try("keytool", "-printcert", "-file", w.write("root.pem", root))
			Equal(t, "whether Java refuses the root that is left out, "+name, err != nil, true)
		}
	}
}
