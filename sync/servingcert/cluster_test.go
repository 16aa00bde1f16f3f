package servingcert_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/servingcert"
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
}

// run gives a test the namespaces cert-manager, a and b, and --create-ca. It starts keyferry itself.
func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "servingcert,replication,propagation,injection,routecert,cabundle", func(h *harness.Harness) {
		c := &cluster{h}
		c.Config.ServingCertLifetime, c.Config.CALifetime, c.Config.ClusterDomain, c.Config.CreateCA = 90*day, 900*day, "cluster.local", true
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
	c.Command(func(ctx context.Context, w *kfsync.Wiring) {
		rotation, err := servingcert.PlanRotation(ctx, w.Caches, w.Writer(servingcert.Queue), &c.Config, isCompromised)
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
