package dataplane_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/cli/prune"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/dataplane"
)

// serve restarts keyferry with a delay and a brake at 2, and has the gateway serve three Secrets in namespaces of their own.
func (c *cluster) serve() []Object {
	c.Config.DeletionDelay, c.Config.MaxDeletes = 3*time.Second, 2
	c.Start()
	var secrets []Object
	for i := range 3 {
		secrets = append(secrets, c.certificate(fmt.Sprintf("n%d/tls", i)))
		c.Ingress(fmt.Sprintf("n%d/web", i), "kong", "tls", fmt.Sprintf("h%d.example.com", i))
	}
	c.expectCertificates(3)
	return secrets
}

func (c *cluster) expectCertificates(want int) {
	c.T.Helper()
	c.Expect(func() error {
		return Differ("number of certificates", len(c.kong.Entities(kongtest.Certificates)), want)
	})
}

func TestBrakeCountsOverTheWholeGateway(t *testing.T) {
	for name, unwant := range map[string]func(*cluster, []Object){
		"a mistyped class": func(c *cluster, _ []Object) {
			c.Config.IngressClass, c.Config.DeletionDelay = "knog", 0
			c.Start()
		},
		"Secrets deleted within the delay": func(c *cluster, secrets []Object) {
			for _, secret := range secrets {
				c.Delete(secret)
				c.Pass(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				secrets := c.serve()
				unwant(c, secrets)
				c.Pass(time.Hour)
				c.Start()
				c.Pass(time.Hour)
				c.expectCertificates(3)
				c.ExpectWarning(secrets[0], "DeletionHeld", "--max-deletes=2", "deletion-policy=Delete", "keyferry prune")
				Contains(t, c.Metrics(), `keyferry_pending_deletions{name="tls",namespace="n0",object_namespace="n0"} 1`)

				c.Command(func(ctx context.Context, w *kfsync.Wiring) {
					list, err := prune.Plan(ctx, w.Functions)
					c.Must(err)
					Equal(t, "listed and failed", []int{len(list), list.Apply(ctx, c.Client, io.Discard)}, []int{3, 0})
				})
				c.expectCertificates(0)
				c.Pass(dataplane.ListPeriod)
				Lacks(t, c.Metrics(), "DeletionHeld", "keyferry_pending_deletions")
			})
		})
	}
}

func TestGatewaysHoldEnds(t *testing.T) {
	for left, end := range []func(*cluster, Object){
		func(c *cluster, secret Object) { c.Annotate(secret, "keyferry.io/deletion-policy", "Delete") },
		func(c *cluster, _ Object) { c.Ingress("n0/web", "kong", "tls", "h0.example.com") },
	} {
		run(t, func(c *cluster) {
			secrets := c.serve()
			for _, secret := range secrets {
				c.Delete(Named("Ingress", secret.Namespace+"/web"))
			}
			c.Pass(10 * time.Second)
			Contains(t, c.Status(), "3 held, 3 blocked")
			end(c, secrets[0])
			c.Pass(2 * time.Second)
			c.expectCertificates(3)
			c.Pass(2 * time.Second)
			c.expectCertificates(left)
			c.ExpectEvent(secrets[1], "Normal CopiesDeleted", "asks for the Secret any more")
			Lacks(t, c.Metrics(), "DeletionHeld", "keyferry_pending_deletions")
		})
	}
}

func TestRenewalsAndMovedHostsDoNotWait(t *testing.T) {
	run(t, func(c *cluster) {
		secrets := c.serve()
		c.Config.DeletionDelay = time.Hour
		c.Start()
		c.Delete(secrets[0])
		recreated, next := c.certificate("n0/tls"), c.certificate("n1/next")
		c.Ingress("n1/web", "kong", "next", "h1.example.com")
		c.expectHosts(map[*Object]string{&recreated: "h0.example.com", &next: "h1.example.com", &secrets[2]: "h2.example.com"})
	})
}

func TestHeldCertificateKeepsItsHost(t *testing.T) {
	run(t, func(c *cluster) {
		secrets := c.serve()
		for _, secret := range secrets {
			c.Delete(Named("Ingress", secret.Namespace+"/web"))
		}
		c.Pass(time.Second)
		other := c.certificate("other/tls", snis, "h0.example.com")
		c.ExpectWarning(other, "GatewayConflict", "held by --max-deletes")
		c.expectHosts(map[*Object]string{&secrets[0]: "h0.example.com", &secrets[1]: "h1.example.com", &secrets[2]: "h2.example.com", &other: ""})
	})
}

func TestGatewaysBrakeHoldsWhileANamespaceIsUnknown(t *testing.T) {
	run(t, func(c *cluster) {
		refusing := RefuseIn(&c.Fake.Fake)
		c.Config.Namespaces = []string{"n0", "n1", "n2"}
		for _, secret := range c.serve() {
			c.Delete(secret)
		}
		c.Probe()
		for _, refused := range [][]string{{"n0"}, nil} {
			refusing.Set(refused...)
			c.Pass(time.Hour)
			c.expectCertificates(3)
			c.Start()
			c.Pass(time.Hour)
			c.expectCertificates(3)
		}
	})
}

func TestPruneLeavesAnEntityThatIsWantedAgainAfterItWasListed(t *testing.T) {
	run(t, func(c *cluster) {
		secrets := c.serve()
		c.Stop()
		for _, secret := range secrets {
			c.Delete(Named("Ingress", secret.Namespace+"/web"))
		}
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			list, err := prune.Plan(ctx, w.Functions)
			c.Must(err)
			c.Ingress("n0/web", "kong", "tls", "h0.example.com")
			c.Pass(time.Second)
			list.Apply(ctx, c.Client, io.Discard)
		})
		Equal(t, "certificates by host", c.kong.Served(), Map{"h0.example.com": secrets[0].Data["tls.crt"]})
	})
}
