package sync_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/servingcert"
)

// rotateCA does what the command does.
func (m *model) rotateCA() {
	m.Command(func(ctx context.Context, w *kfsync.Wiring) {
		rotation, err := servingcert.PlanRotation(ctx, w.Caches, w.Writer(servingcert.Queue), &m.Config, false)
		m.Must(err)
		m.Must(rotation.Apply(ctx))
	})
}

// configure turns every queue on.
func (m *model) configure() {
	accounts, err := match.Objects.Globs(defaultAccount.Name)
	m.Must(err)
	c := &m.Config
	c.Controllers = []string{"*", "restart", "servingcert"}
	if !m.hasRoles {
		c.Controllers = append(c.Controllers, "cabundle")
	}
	c.ServiceCA, c.CreateCA, c.ClusterDomain = harness.RefOf(serviceCA), true, "cluster.local"
	c.ServingCertLifetime, c.CALifetime = 90*24*time.Hour, 900*24*time.Hour
	c.DeletionDelay, c.MaxDeletes, c.RestartDelay, c.MaxRestarts = deletionDelay, maxDeletes, restartDelay, maxRestarts
	c.PullSecrets, c.AttachTo = []object.Ref{{Kind: object.Secret, Namespace: "src", Name: "two"}}, accounts
	c.SourceNamespaces = m.Globs("src")
	c.Kong = reach(m.kong)
}

// reach returns the flags for a stand-in for Kong.
func reach(kong *kongtest.Server) *config.Kong {
	return &config.Kong{AdminURL: &url.URL{Scheme: "http", Host: "kong.invalid"}, Tag: "model", Transport: inProcess{kong}}
}

// inProcess calls a handler without the network, which the fake clock cannot wait for.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	p.ServeHTTP(response, request)
	return response.Result(), nil
}
