//go:build e2e

package e2e

import (
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

func TestKong(t *testing.T) {
	s := newEnv(t, cluster.Options{}).scene(t)
	const token, caID = canary + "-token", "0a0a0a0a-1111-2222-3333-444444444444"
	kong := kongtest.New()
	kong.With(func(state *kongtest.State) {
		state.Token = token
		state.Entities[kongtest.Certificates]["theirs"] = kongtest.Entity{ID: "theirs", Cert: "theirs", SNIs: []string{"taken.example.com"}}
	})
	server := httptest.NewTLSServer(kong)
	t.Cleanup(server.Close)
	tokenFile, caFile := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "ca.crt")
	s.Must(os.WriteFile(tokenFile, []byte(token+"\n"), 0o600))
	s.Must(os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	args := []string{"--kong-admin-url=" + server.URL, "--kong-tag=test", "--kong-admin-token-file=" + tokenFile, "--kong-admin-ca-file=" + caFile}
	expectServed := func(want Map) {
		t.Helper()
		want["taken.example.com"] = "theirs\n"
		s.Expect(func() error { return Differ("certificates by host", kong.Served(), want) })
	}
	s.kubectl("apply", "-f", "manifests/kong/")
	s.start(args...)
	s.Must(s.InstallGateways(t.Context()))

	first, second := Secret(s.a+"/first", certtest.NewCA().TLSData()), Secret(s.a+"/second", certtest.NewCA().TLSData())
	ca := Secret(s.a+"/ca", Map{"id": caID, "cert": certtest.NewCA().PEM}).Labelled("konghq.com/ca-cert", "true")
	s.Create(first, second, ca, Secret(s.a+"/unrelated", one))
	ingress := s.Ingress(s.a+"/web", "kong", "first", "a.example.com", "taken.example.com")
	gateway := s.Gateway(s.a+"/web", `{"gatewayClassName":"kong","listeners":[{"hostname":"b.example.com","tls":{"certificateRefs":[{"name":"first"}]}}]}`)
	s.Service(s.a+"/web", "konghq.com/client-cert", "second")
	expectServed(Map{"a.example.com": first.Data["tls.crt"], "b.example.com": first.Data["tls.crt"]})
	s.ExpectWarning(first, "GatewayConflict", "taken.example.com")
	s.Expect(func() error { return Differ("CA certificates", len(kong.Entities(kongtest.Authorities)), 1) })

	t.Log("A host moves, and a Secret is recreated.")
	s.Ingress(ingress.Path(), "kong", "second", "a.example.com")
	s.Delete(first)
	first.Data = certtest.NewCA().TLSData()
	s.Create(first)
	expectServed(Map{"a.example.com": second.Data["tls.crt"], "b.example.com": first.Data["tls.crt"]})

	t.Log("A restart writes nothing, and status agrees.")
	s.settle()
	kong.TakeWrites()
	s.expectSilentRestart(args...)
	Equal(t, "status", s.status(s.Keyferry, 0, args...), "Total: 3 in-sync\n")
	Equal(t, "writes to the gateway", kong.TakeWrites(), nil)

	t.Log("A gateway that hangs holds up no other queue.")
	release := make(chan struct{})
	kong.With(func(state *kongtest.State) {
		state.Intercept = func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-release:
			case <-r.Context().Done():
			}
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	second.Data = certtest.NewCA().TLSData()
	s.SetData(second, second.Data)
	s.barrier()
	s.Must(s.daemon.Probe(t.Context(), "/readyz"))
	kong.With(func(state *kongtest.State) { state.Intercept = nil })
	close(release)
	expectServed(Map{"a.example.com": second.Data["tls.crt"], "b.example.com": first.Data["tls.crt"]})

	t.Log("What lost its last referrer while the daemon was down goes, unless Kong still uses it.")
	s.stop()
	kong.With(func(state *kongtest.State) { state.InUse[caID] = true })
	s.Delete(gateway)
	s.Delete(ca)
	s.start(args...)
	s.ExpectWarning(ca, "WriteFailed", "still uses it")
	s.Expect(func() error {
		return Differ("ids", slices.Sorted(maps.Keys(kong.Entities(kongtest.Certificates))), []string{string(s.Get(second).UID), "theirs"})
	})
	Lacks(t, strings.Join(s.requests("get"), "\n"), "unrelated")

	t.Log("A gateway that is down is reported.")
	s.stop()
	server.Close()
	s.start(args...)
	s.ExpectWarning(second, "GatewayUnavailable", "connection refused")
}
