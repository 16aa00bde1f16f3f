//go:build e2e && helm && release

package e2e

import (
	"bytes"
	"crypto/x509"
	"debug/elf"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const testVersion = "v9.8.7"

// maxBinaryBytes catches code that looks methods up by a variable name, as text/template does. The linker then keeps
// every method of client-go, which takes the binary from 38 to 65 MB and costs memory too.
const maxBinaryBytes = 50_000_000

// run runs a program in a directory, and returns its standard output.
func (e *env) run(directory, program string, args ...string) string {
	e.T.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(e.T.Context(), program, args...)
	cmd.Dir, cmd.Stderr = directory, &stderr
	output, err := cmd.Output()
	if err != nil {
		e.T.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, output, stderr.String())
	}
	return string(output)
}

// startRegistry returns the address of a container registry on loopback.
func (e *env) startRegistry() string {
	e.T.Helper()
	address, directory := cluster.FreeAddress(), e.T.TempDir()
	config := filepath.Join(directory, "config.yaml")
	e.Must(os.WriteFile(config, fmt.Appendf(nil, "{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", address, directory), 0o600))
	registry, err := cluster.Spawn("docker-registry", "serve", config)
	e.Must(err)
	e.T.Cleanup(registry.Kill)
	e.Must(registry.Await(e.T.Context(), patience, func() error {
		_, err := cluster.Get(e.T.Context(), "http://"+address+"/v2/")
		return err
	}))
	return address
}

// The archives for macOS are left out, because each platform takes minutes to compile.
func TestRelease(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	registry := e.startRegistry()
	image, dist := registry+"/owner/keyferry:"+testVersion, t.TempDir()
	e.run(".", "make", "release", "push", "VERSION="+testVersion, "IMAGE="+image, "DIST="+dist, "PLATFORMS=linux-amd64 linux-arm64")

	t.Log("The checksums cover every file.")
	Equal(t, "checked files", e.run(dist, "shasum", "-a", "256", "--check", "SHA256SUMS"), `keyferry-9.8.7.tgz: OK
keyferry-v9.8.7-image.tar: OK
keyferry-v9.8.7-linux-amd64.tar.gz: OK
keyferry-v9.8.7-linux-arm64.tar.gz: OK
keyferry-v9.8.7.cdx.json: OK
keyferry.yaml: OK
`)
	Contains(t, string(e.read(filepath.Join(dist, "keyferry.yaml"))), "image: "+image)
	Contains(t, string(e.read(filepath.Join(dist, "keyferry-v9.8.7.cdx.json"))), `"bomFormat": "CycloneDX"`, "pkg:golang/k8s.io/client-go@v", "pkg:golang/std@go")

	t.Log("The registry has the image for both architectures, with the binaries of the archives.")
	roots := Map{}
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		platform, root := "--platform=linux/"+architecture, t.TempDir()
		roots[architecture] = root
		Contains(t, e.run("hack/tools", "go", "tool", "crane", "config", platform, image), `"User":"65532:65532"`, `"Entrypoint":["/keyferry"]`)
		e.run("hack/tools", "go", "tool", "crane", "export", platform, image, filepath.Join(root, "layers.tar"))
		e.run(root, "tar", "-xf", "layers.tar")
		program := e.read(filepath.Join(root, "keyferry"))
		binary, err := elf.NewFile(bytes.NewReader(program))
		e.Must(err)
		Equal(t, "machine", binary.Machine, machine)
		Equal(t, "whether it needs a dynamic linker", binary.Section(".interp") != nil, false)
		if len(program) > maxBinaryBytes {
			t.Errorf("The %s binary has %d bytes, want at most %d. Look for ReflectMethod in the output of go build -ldflags=-dumpdep.",
				architecture, len(program), maxBinaryBytes)
		}
		Equal(t, "whether it has public roots", x509.NewCertPool().AppendCertsFromPEM(e.read(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))), true)

		archive := "keyferry-" + testVersion + "-linux-" + architecture
		e.run(root, "tar", "-xzf", filepath.Join(dist, archive+".tar.gz"))
		Equal(t, "whether the archive has the same binary", bytes.Equal(e.read(filepath.Join(root, archive, "keyferry")), program), true)
		Equal(t, "whether it is also the plugin", bytes.Equal(e.read(filepath.Join(root, archive, "kubectl-keyferry")), program), true)
	}

	t.Log("The chart shares the image's repository, as the release workflow has it.")
	Contains(t, string(e.read(".github/workflows/release.yaml")), `charts="${REPOSITORY%/*}"`+"\n", "go-version: "+Literals(t, "go.mod", `(?m)^go (\d+\.\d+)`, "")[0]+".x\n", "check-latest: true")
	t.Log("The chart installs from the registry, names the image, and the binary from its layers does the job.")
	e.helm("push", filepath.Join(dist, "keyferry-9.8.7.tgz"), "oci://"+registry+"/owner", "--plain-http")
	Lacks(t, e.helm("install", "keyferry", "oci://"+registry+"/owner/keyferry", "--version=9.8.7", "--plain-http", inNamespace, "--create-namespace"), "placeholder")
	Contains(t, e.kubectl("get", "deployment/keyferry", inNamespace, "--output=yaml"), "image: "+image+"\n")
	e.Binary = filepath.Join(roots[runtime.GOARCH], "keyferry")
	e.runRelease(cluster.Namespace)
	Contains(t, e.scrape(), `version="`+testVersion+`"`)
	source := ConfigMap("default/check", one, to, "kube-public")
	e.Create(source)
	e.ExpectData(source.In("kube-public"), one)
}

// Each of the two registries is Debian's behind a proxy that asks for its own password.
func TestReleaseToolsLogInWithTheRecipesPullSecret(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("platform", "team-a")
	e.start()
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.startRegistry()})
	var addresses []string
	for _, name := range []string{"internal-registry", "vendor-registry"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != canary+name {
				w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			registry.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		addresses = append(addresses, server.Listener.Addr().String())
		e.kubectl("create", "secret", "docker-registry", name, "--namespace=platform", "--docker-server="+server.Listener.Addr().String(), "--docker-username=app", "--docker-password="+canary+name)
	}
	e.pipe(e.exampleUnder("building.md", "One pull secret for two registries"), "apply", "-f", "-")
	e.shell(0, e.blocksUnder("building.md", "One pull secret for two registries", "sh")[0], nil)
	merged := e.ExpectNew(Named("Secret", "team-a/registries"), corev1.DockerConfigJsonKey)
	Equal(t, "type", merged.Type, corev1.SecretTypeDockerConfigJson)

	folder := t.TempDir()
	catalog := func(config, address string) error {
		e.Must(os.WriteFile(filepath.Join(folder, "config.json"), []byte(config), 0o600))
		cmd := exec.CommandContext(t.Context(), "go", "-C", "hack/tools", "tool", "crane", "catalog", address)
		cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+folder)
		return cmd.Run()
	}
	for _, address := range addresses {
		e.Must(catalog(merged.Data[corev1.DockerConfigJsonKey], address))
	}
	Equal(t, "whether it gets in without the Secret", catalog("{}", addresses[0]) == nil, false)
}
