package servingcert

import (
	"context"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/queues/cabundle"
	"github.com/keyferry/keyferry/internal/queues/injection"
	"github.com/keyferry/keyferry/internal/queues/propagation"
	"github.com/keyferry/keyferry/internal/queues/replication"
	"github.com/keyferry/keyferry/internal/queues/routecert"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	servingCert = "keyferry.io/serving-cert"
	issuedFor   = "state.keyferry.io/issued-for"
	webName     = "web.a.svc"

	day = 24 * time.Hour
)

var (
	caSecret  = Named("Secret", "cert-manager/service-ca-root")
	webSecret = Named("Secret", "a/web-tls")
	trust     = ConfigMap("b/trust", nil, "keyferry.io/inject-ca", "true")
)

type cluster struct {
	*harness.Harness
	Config
	// env is that of the process that was started last.
	env kfsync.Env
}

// run gives a test the namespaces cert-manager, a and b, and --create-ca. It starts keyferry itself.
func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	c := &cluster{Config: Config{Lifetime: 90 * day, ClusterDomain: "cluster.local", CreateCA: true, CALifetime: 900 * day}}
	harness.Run(t, func(env kfsync.Env) []kfsync.Function {
		c.env = env
		pushes := replication.New(env, replication.Policy{Dialects: c.Dialects, SourceNamespaces: match.All()})
		return []kfsync.Function{New(env, c.Config), pushes, propagation.New(env), injection.New(env), routecert.New(env), cabundle.New(env)}
	}, func(h *harness.Harness) {
		c.Harness = h
		c.Namespaces(caSecret.Namespace, "a", "b")
		test(c)
	})
}

// issue starts keyferry with a headless Service that asks for a certificate, and returns the two.
func (c *cluster) issue() (web, secret Object) {
	c.T.Helper()
	web = c.Service("a/web", servingCert, webSecret.Name)
	c.Create(trust)
	c.Start()
	return web, c.ExpectNew(webSecret, "tls.crt")
}

func (c *cluster) bundle() string {
	c.T.Helper()
	return c.Get(trust).Data["ca.crt"]
}

func (c *cluster) expectConnection(secret Object, bundle, name string, want bool) {
	c.T.Helper()
	err := certtest.Connect(c.T.Context(), secret.Data, bundle, name)
	Equal(c.T, fmt.Sprintf("whether a client connects to %s (%v)", name, err), err == nil, want)
}

func (c *cluster) rotate(isCompromised bool) {
	c.T.Helper()
	c.Command(func(ctx context.Context, _ []kfsync.Function) {
		rotation, err := PlanRotation(ctx, c.env, &c.Config, c.CALifetime, isCompromised)
		c.Must(err)
		c.Must(rotation.Apply(ctx))
	})
	c.Pass(harness.Moment)
}

func leafOf(secret Object) *x509.Certificate {
	return certtest.Parse(secret.Data["tls.crt"])[0]
}

func asCA(certificate *certtest.Certificate) Object {
	return caSecret.Holding(Map{"tls.crt": certificate.PEM, "tls.key": certificate.KeyPEM})
}
