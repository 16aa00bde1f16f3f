package servingcert_test

import (
	"crypto/ecdsa"
	"crypto/x509"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestNamesOfACertificate(t *testing.T) {
	withIPs := func(s *corev1.Service) {
		s.Spec.ClusterIP, s.Spec.ClusterIPs = "10.0.0.1", []string{"10.0.0.1", "fd00::0:1"}
	}
	for name, test := range map[string]struct {
		change     func(*corev1.Service)
		shortNames bool
		want       string
	}{
		"plain":       {withIPs, false, "web.a.svc web.a.svc.example.org"},
		"headless":    {func(*corev1.Service) {}, false, "web.a.svc web.a.svc.example.org *.web.a.svc *.web.a.svc.example.org"},
		"short names": {withIPs, true, "web.a.svc web.a.svc.example.org web web.a 10.0.0.1 fd00::1"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.ClusterDomain, c.Config.ShortNames = "example.org", test.shortNames
				web, _ := c.issue()
				c.EditService(web, test.change)
				c.Pass(time.Second)
				secret := c.Get(webSecret)
				leaf := leafOf(secret)
				Equal(t, "number of names", len(leaf.DNSNames)+len(leaf.IPAddresses), len(strings.Fields(test.want)))
				for _, name := range strings.Fields(test.want) {
					c.expectConnection(secret, c.bundle(), strings.Replace(name, "*", "pod-0", 1), true)
				}
				c.expectConnection(secret, secret.Data["ca.crt"], webName, true)
				c.expectConnection(secret, c.bundle(), "web.b.svc", false)
				Equal(t, "type", secret.Type, corev1.SecretTypeTLS)
				Equal(t, "uses", leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth})
				Equal(t, "whether it is a CA", leaf.IsCA, false)
				Equal(t, "curve", leaf.PublicKey.(*ecdsa.PublicKey).Params().Name, "P-256")
				Equal(t, "whether it starts in the past", leaf.NotBefore.Before(time.Now().Add(-time.Minute)), true)
				c.ExpectSilence()
				c.Start()
				c.ExpectUnchanged(secret)
			})
		})
	}
}

func TestRenewalsNeedNoEventAndAreSpread(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.ServingCertLifetime = time.Hour
		const count = 20
		for i := range count {
			c.Service(fmt.Sprint("b/web-", i), servingCert, fmt.Sprint("tls-", i))
		}
		_, first := c.issue()
		Contains(t, c.Metrics(), `keyferry_certificate_renewal_timestamp_seconds{name="web-tls",`, `keyferry_certificate_renewal_timestamp_seconds{name="service-ca-root",`)
		c.Pass(36 * time.Minute)
		c.ExpectUnchanged(first)
		c.Pass(4 * time.Minute)
		renewed := c.ExpectNew(first, "tls.key")
		starts := sets.New[time.Time]()
		for i := range count {
			starts.Insert(leafOf(c.Get(Named("Secret", fmt.Sprint("b/tls-", i)))).NotBefore)
		}
		AtMost(t, "the least number of moments at which they were renewed", count/2, len(starts))

		t.Log("It never gives up.")
		var isDown atomic.Bool
		isDown.Store(true)
		c.Refuse("update", "secrets", func(clienttesting.Action) error {
			if isDown.Load() {
				return apierrors.NewServiceUnavailable("down")
			}
			return nil
		})
		c.Pass(time.Hour)
		c.ExpectWarning(Named("Service", "a/web"), "WriteFailed")
		isDown.Store(false)
		c.Pass(time.Minute)
		c.expectConnection(c.ExpectNew(renewed, "tls.key"), c.bundle(), webName, true)
	})
}

func TestSecretIsRepairedAndKeepsTheRest(t *testing.T) {
	for name, test := range map[string]struct {
		spoil    func(*Object)
		keepsKey bool
	}{
		"a cut certificate":      {func(o *Object) { o.Data["tls.crt"] = o.Data["tls.crt"][:100] }, false},
		"another key":            {func(o *Object) { o.Data["tls.key"] = certtest.NewCA().KeyPEM }, false},
		"another CA's pair":      {func(o *Object) { maps.Copy(o.Data, certtest.NewCA().TLSData()) }, false},
		"no ca.crt":              {func(o *Object) { delete(o.Data, "ca.crt") }, true},
		"no mark":                {func(o *Object) { delete(o.Annotations, issuedFor) }, true},
		"an owner from a backup": {func(o *Object) { o.OwnerReferences[0].UID = "earlier" }, true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				_, before := c.issue()
				c.Edit(before, func(o *Object) {
					*o = o.Labelled("team", "a").Annotated("keyferry.io/replicate-to", "b")
					o.Data["mine"] = "x"
					test.spoil(o)
				})
				c.Pass(time.Second)
				after := c.Get(before)
				c.expectConnection(after, after.Data["ca.crt"], webName, true)
				c.ExpectData(after.In("b"), after.Data)
				Equal(t, "whether the key was kept", after.Data["tls.key"] == before.Data["tls.key"], test.keepsKey)
				Equal(t, "the rest", []string{after.Data["mine"], after.Labels["team"], after.Annotations[issuedFor]}, []string{"x", "a", "a/web"})
				Equal(t, "owners", after.OwnerReferences, before.OwnerReferences)
			})
		})
	}
}

func TestNameThatIsTakenIsAConflict(t *testing.T) {
	run(t, func(c *cluster) {
		_, secret := c.issue()
		own, replica := Secret("a/own", certtest.NewCA().TLSData()), Named("Secret", "a/replica")
		c.Create(own)
		c.Annotate(secret, "keyferry.io/replicate-to", ".", "keyferry.io/replicate-as", replica.Name)
		untouched := []Object{c.ExpectData(replica, secret.Data), c.Get(own), c.Get(secret), c.Get(caSecret)}
		c.ExpectWarning(c.Service("a/second", servingCert, secret.Name), "TargetConflict", "belongs to Service a/web")
		c.ExpectWarning(c.Service("a/third", servingCert, own.Name), "TargetConflict", "keyferry did not issue it")
		c.ExpectWarning(c.Service("a/fourth", servingCert, replica.Name), "TargetConflict")
		c.ExpectWarning(c.Service(caSecret.Namespace+"/fifth", servingCert, caSecret.Name), "TargetConflict", "keyferry's own")
		for _, o := range untouched {
			c.ExpectUnchanged(o)
		}
		c.Delete(own)
		c.expectConnection(c.ExpectNew(own, "tls.crt"), c.bundle(), "third.a.svc", true)
	})
}

func TestRemovingTheAnnotationReleasesTheSecret(t *testing.T) {
	run(t, func(c *cluster) {
		web, secret := c.issue()
		c.EditService(web, func(s *corev1.Service) { s.Annotations[servingCert] = "other-tls" })
		released := c.ExpectData(secret, secret.Data)
		Equal(t, "annotations and owners", len(released.Annotations)+len(released.OwnerReferences), 0)
		other := c.Get(Named("Secret", "a/other-tls"))

		t.Log("It is taken back as it is.")
		c.EditService(web, func(s *corev1.Service) { s.Annotations[servingCert] = secret.Name })
		Equal(t, "owners", c.ExpectData(secret, secret.Data).OwnerReferences, secret.OwnerReferences)
		c.EditService(web, func(s *corev1.Service) { s.Annotations = nil })
		c.Pass(time.Second)
		c.ExpectWarning(c.Service("a/second", servingCert, secret.Name), "TargetConflict")
		c.ExpectData(secret, secret.Data)
		c.ExpectData(other, other.Data)
	})
}

func TestMistakeOnAServiceChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		change       func(*corev1.Service)
		reason, says string
	}{
		"empty":           {func(s *corev1.Service) { s.Annotations[servingCert] = "" }, "InvalidAnnotation", "is empty"},
		"a boolean":       {func(s *corev1.Service) { s.Annotations[servingCert] = "true" }, "InvalidAnnotation", "takes the name of the Secret"},
		"a path":          {func(s *corev1.Service) { s.Annotations[servingCert] = "b/web-tls" }, "InvalidAnnotation", "one name"},
		"a typo":          {func(s *corev1.Service) { s.Annotations = Map{"keyferry.io/serving-certs": "web-tls"} }, "InvalidAnnotation", "did you mean " + servingCert},
		"two names":       {func(s *corev1.Service) { s.Labels = Map{"service.syn.tools/serving-cert-secret-name": "other"} }, "InvalidAnnotation", "two Secrets"},
		"an ExternalName": {func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeExternalName }, "UnsupportedTarget", "ExternalName"},
		"a dialect that is off": {func(s *corev1.Service) {
			s.Annotations = Map{"service.beta.openshift.io/serving-cert-secret-name": "web-tls"}
		}, "DialectOff", "openshift"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				web, secret := c.issue()
				c.EditService(web, test.change)
				c.ExpectWarning(web, test.reason, test.says)
				c.ExpectUnchanged(secret)
				Contains(t, c.Metrics(), `keyferry_certificate_renewal_timestamp_seconds{name="web-tls",`)
			})
		})
	}
}

func TestIssuedKeysHaveNoOtherWriter(t *testing.T) {
	run(t, func(c *cluster) {
		_, secret := c.issue()
		c.Create(Secret("a/more", Map{"tls.crt": "pulled", "more": "x"}, "keyferry.io/allow-pull", "a"))
		c.Annotate(secret, "keyferry.io/pull-from", "more")
		c.ExpectWarning(secret, "KeyConflict", "tls.crt")
		secret.Data["more"] = "x"
		c.ExpectData(secret, secret.Data)
		c.Annotate(secret, "keyferry.io/inject-ca", "true")
		c.ExpectWarning(secret, "InvalidAnnotation", `both write the key "ca.crt"`)

		c.Edit(secret, func(o *Object) { o.Immutable = true })
		c.rotate(false)
		c.ExpectWarning(Named("Service", "a/web"), "ImmutableTarget")
		c.Delete(secret)
		c.expectConnection(c.ExpectNew(secret, "tls.crt"), c.bundle(), webName, true)
	})
}

func TestDialectsOfSynAndOpenShift(t *testing.T) {
	run(t, func(c *cluster) {
		const prefix = "service.beta.openshift.io/"
		c.EditService(c.Service("a/syn"), func(s *corev1.Service) { s.Labels = Map{"service.syn.tools/serving-cert-secret-name": "syn-tls"} })
		c.Service("a/web", prefix+"serving-cert-secret-name", " web-tls\n")
		bundle := ConfigMap("b/bundle", Map{"mine": "x"}, prefix+"inject-cabundle", "True")
		c.Create(bundle)
		webhook := c.CreateWith(Named("ValidatingWebhookConfiguration", "policy").Annotated(prefix+"inject-cabundle", "true"),
			`"webhooks":[{"name":"a.example.com","clientConfig":{"url":"https://a.example.com"}}]`)
		c.Must(c.Config.Dialects.Set("all"))
		c.Start()
		c.ExpectNew(Named("Secret", "a/syn-tls"), "tls.crt")
		c.ExpectAbsent(webSecret)
		c.ExpectData(bundle, bundle.Data)
		Lacks(t, c.Status(), "b/bundle", "policy")

		c.Must(c.Config.Dialects.Set("default,openshift"))
		c.Start()
		root := c.Get(caSecret).Data["tls.crt"]
		c.ExpectData(bundle, Map{"mine": "x", "service-ca.crt": root})
		c.ExpectCABundles(webhook, root)
		c.expectConnection(c.Get(webSecret), root, webName, true)
	})
}
