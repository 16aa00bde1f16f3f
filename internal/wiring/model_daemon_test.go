package wiring

import (
	"context"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/dataplane"
	"github.com/keyferry/keyferry/internal/queues/replication"
	"github.com/keyferry/keyferry/internal/queues/restart"
	"github.com/keyferry/keyferry/internal/queues/serviceaccount"
	"github.com/keyferry/keyferry/internal/queues/servingcert"
	kfsync "github.com/keyferry/keyferry/sync"
)

var issuing = servingcert.Config{Lifetime: 90 * 24 * time.Hour, ClusterDomain: "cluster.local", CreateCA: true, CALifetime: 900 * 24 * time.Hour}

// rotateCA does what the command does.
func (m *model) rotateCA() {
	m.Command(func(ctx context.Context, _ []kfsync.Function) {
		rotation, err := servingcert.PlanRotation(ctx, m.env, &issuing, issuing.CALifetime, false)
		m.Must(err)
		m.Must(rotation.Apply(ctx))
	})
}

// functions returns every sync function, as the model test runs them.
func (m *model) functions(env kfsync.Env) []kfsync.Function {
	accounts, err := match.Objects.Globs(defaultAccount.Name)
	m.Must(err)
	config := Config{
		Queues:      []string{"replication", "propagation", "injection", "routecert", "dataplane", "serviceaccount", "restart", "servingcert"},
		ServiceCA:   object.Ref{Kind: object.Secret, Namespace: serviceCA.Namespace, Name: serviceCA.Name},
		ServingCert: issuing,
		Namespaces:  m.Listed,
		Replication: replication.Policy{Dialects: dialect.All(), SourceNamespaces: match.All(), DeletionDelay: deletionDelay, MaxDeletes: maxDeletes},
		Restart:     restart.Config{KeyNamespace: restartKey.Namespace, Delay: restartDelay, MaxRestarts: maxRestarts},
		Dataplane: dataplane.Config{
			AdminURL: "http://kong.invalid", Tag: "model", Namespaces: match.All(), IngressClass: "kong", DeletionDelay: deletionDelay, Transport: inProcess{m.kong},
		},
		ServiceAccount: serviceaccount.Config{
			Sources: []object.Ref{{Kind: object.Secret, Namespace: "src", Name: "two"}}, Accounts: accounts, DeletionDelay: deletionDelay,
		},
	}
	if !m.hasRoles {
		config.Queues = append(config.Queues, "cabundle")
	}
	m.env = env
	functions, err := Functions(env, config)
	m.Must(err)
	return functions
}

// inProcess calls a handler without the network, which the fake clock cannot wait for.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	p.ServeHTTP(response, request)
	return response.Result(), nil
}
