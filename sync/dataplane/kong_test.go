package dataplane_test

import (
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
	"github.com/keyferry/keyferry/sync/dataplane"
)

func (c *cluster) editCertificate(secret Object, edit func(*kongtest.Entity)) {
	c.kong.With(func(s *kongtest.State) {
		e := s.Entities[kongtest.Certificates][string(secret.UID)]
		edit(&e)
		s.Entities[kongtest.Certificates][e.ID] = e
	})
}

func TestIDDecidesWhoseCertificateItIs(t *testing.T) {
	for _, name := range []string{"tls", "deleted"} {
		run(t, func(c *cluster) {
			secret := c.certificate("a/tls", snis, "a.example.com")
			c.Create(secret.In("b").Holding(secret.Data))
			c.Stop()
			c.editCertificate(secret, func(e *kongtest.Entity) { e.Tags = []string{tag, "k8s-namespace:b", "k8s-name:" + name} })
			c.kong.TakeWrites()
			c.Start()
			c.Pass(2 * dataplane.ListPeriod)
			Equal(t, "writes", c.kong.TakeWrites(), []string{"PUT /certificates/" + string(secret.UID)})
			Equal(t, "tags", c.kong.Entities(kongtest.Certificates)[string(secret.UID)].Tags, []string{tag, "k8s-namespace:a", "k8s-name:tls"})
		})
	}
}

func TestOneWrongAnswerFromDiscoveryDeletesNothing(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls")
		c.Gateway("a/web", `{"gatewayClassName":"kong","listeners":[{"hostname":"a.example.com","tls":{"certificateRefs":[{"name":"tls"}]}}]}`)
		c.Pass(time.Second)
		c.Stop()
		var asked atomic.Int32
		c.Refuse("get", "resource", func(clienttesting.Action) error { // which is how the fake records discovery
			if asked.Add(1) > 1 {
				return nil
			}
			return apierrors.NewNotFound(Gateways.GroupResource(), "")
		})
		c.kong.TakeWrites()
		c.Start()
		c.Pass(time.Minute)
		Equal(t, "writes", c.kong.TakeWrites(), nil)
		c.expectHosts(map[*Object]string{&secret: "a.example.com"})
	})
}

func TestTokenThatIsLimitedToAWorkspace(t *testing.T) {
	for _, forbidden := range [][]string{{"/"}, {"/", "/kong"}} {
		run(t, func(c *cluster) {
			c.kong.With(func(s *kongtest.State) { s.Forbidden = forbidden })
			c.Start()
			secret := c.certificate("a/tls", snis, "a.example.com")
			c.expectHosts(map[*Object]string{&secret: "a.example.com"})
		})
	}
	run(t, func(c *cluster) {
		c.Stop()
		c.kong.With(func(s *kongtest.State) { s.Forbidden, s.DBLess = []string{"/"}, true })
		secret := c.certificate("a/tls", snis, "a.example.com")
		c.Start()
		c.ExpectWarning(secret, "GatewayUnavailable", "without a database")
		c.Stop()
	})
}

func TestHostsThatKongRefusesOrNeverMatches(t *testing.T) {
	const good = "*,*.example.com,1.example,app.*,app.example.*,my_app.example.com"
	for _, bad := range []string{"10.0.0.256", "10.0.0.1", "1234", "app*", "*app.example.com", "*.local", "*.example.*", "a..b", "a-.b", "example.com."} {
		run(t, func(c *cluster) {
			secret, annotated := c.certificate("a/tls", snis, good), c.certificate("a/annotated", snis, bad)
			c.Ingress("a/web", "kong", "tls", bad)
			c.ExpectWarning(secret, "GatewayConflict", "refuse or never match", bad)
			c.ExpectWarning(annotated, "InvalidAnnotation", bad)
			c.expectHosts(map[*Object]string{&secret: good})
		})
	}
}

func TestReferencesThatAreNotFollowedAreNotes(t *testing.T) {
	run(t, func(c *cluster) {
		second, first := c.certificate("a/second"), c.certificate("a/first")
		c.Gateway("a/web", `{"gatewayClassName":"kong","allowedListeners":{"namespaces":{"from":"All"}},"listeners":[
			{"name":"https","hostname":"a.example.com","tls":{"certificateRefs":[{"name":"far","namespace":"b"},{"name":"first"},{"name":"second"}]}}]}`)
		c.expectHosts(map[*Object]string{&first: "a.example.com"})
		c.ExpectNoWarning(second)
		Contains(t, c.Status(), `"second" of listener "https" is not followed`, `"far" of listener "https" is not followed`, "ListenerSets", "Total: 3 note, 1 in-sync")
	})
}

func TestAlternativeCertificateSurvivesARenewal(t *testing.T) {
	run(t, func(c *cluster) {
		secret, rsa := c.certificate("a/tls", snis, "a.example.com"), certtest.SelfSigned(certtest.Spec{Key: certtest.RSAPKCS8})
		c.editCertificate(secret, func(e *kongtest.Entity) { e.CertAlt, e.KeyAlt = rsa.PEM, rsa.KeyPEM })
		renew := func(data Map) kongtest.Entity {
			secret.Data = data
			c.SetData(secret, data)
			c.expectHosts(map[*Object]string{&secret: "a.example.com"})
			return c.kong.Entities(kongtest.Certificates)[string(secret.UID)]
		}
		Equal(t, "cert_alt", renew(certtest.NewCA().TLSData()).CertAlt, rsa.PEM)
		Equal(t, "cert_alt beside a key of the same type, which Kong refuses", renew(Map{"tls.crt": rsa.PEM, "tls.key": rsa.KeyPEM}).CertAlt, "")
	})
}
