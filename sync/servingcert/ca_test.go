package servingcert_test

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/servingcert"
)

func TestEveryServerAndClientThatCanMeetConnect(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.ServingCertLifetime, c.Config.CALifetime = 30*time.Minute, 90*time.Minute
		c.issue()
		servers, bundles := map[string]Object{}, sets.New[string]()
		for step := range 24 {
			if step == 2 || step == 3 {
				c.rotate(false)
			}
			secret := c.Get(webSecret)
			servers[secret.Data["tls.crt"]] = secret
			bundles.Insert(c.bundle(), secret.Data["ca.crt"])
			// A process may keep its files for as long as they have not expired.
			maps.DeleteFunc(servers, func(_ string, o Object) bool { return time.Now().After(leafOf(o).NotAfter) })
			maps.DeleteFunc(bundles, func(bundle string, _ sets.Empty) bool { return time.Now().After(certtest.Parse(bundle)[0].NotAfter) })
			Equal(t, "whether the present certificate is valid", time.Now().Before(leafOf(secret).NotAfter), true)
			for _, server := range servers {
				for bundle := range bundles {
					c.expectConnection(server, bundle, webName, true)
				}
			}
			c.Pass(8 * time.Minute)
		}
		Equal(t, "rotations by the daemon", len(c.Events(caSecret)), 2)
		AtMost(t, "roots that are left", len(certtest.Parse(c.bundle())), 2)
	})
}

func TestCompromisedRootLeavesEveryBundle(t *testing.T) {
	run(t, func(c *cluster) {
		const overlap, injectFrom = "keyferry.io/ca-overlap", "keyferry.io/inject-ca-from"
		_, first := c.issue()
		other := certtest.NewCA().PEM
		c.Annotate(first, "keyferry.io/allow-inject", "b, /policy")
		c.Annotate(trust, overlap, "true")
		indirect := ConfigMap("b/indirect", Map{"ca.crt": other}, injectFrom, first.Path(), overlap, "true")
		c.Create(indirect)
		webhook := c.CreateWith(Named("ValidatingWebhookConfiguration", "policy").Annotated(injectFrom, first.Path()),
			`"webhooks":[{"name":"a.example.com","clientConfig":{"url":"https://a.example.com"}}]`)
		c.rotate(false)
		second := c.ExpectNew(first, "tls.key")

		c.rotate(true)
		root := c.Get(caSecret).Data["tls.crt"]
		Equal(t, "roots", len(certtest.Parse(root)), 1)
		c.ExpectData(trust, Map{"ca.crt": root})
		c.ExpectData(indirect, Map{"ca.crt": root + other})
		c.ExpectCABundles(webhook, root)
		c.expectConnection(first, root, webName, false)
		c.expectConnection(second, root, webName, false)
		c.expectConnection(c.Get(webSecret), root, webName, true)
	})
}

func TestLostCAIsNotReplacedUnasked(t *testing.T) {
	run(t, func(c *cluster) {
		_, secret := c.issue()
		backup := c.Get(caSecret)
		backup.ResourceVersion = ""
		c.Delete(caSecret)
		c.ExpectWarning(caSecret, "CAMissing", "restore it", "rotate-ca")
		c.Start()
		c.Service("b/new", servingCert, "tls")
		c.ExpectAbsent(caSecret, Named("Secret", "b/tls"))
		c.Create(backup)
		c.ExpectNew(Named("Secret", "b/tls"), "tls.crt")
		c.ExpectUnchanged(secret)

		c.Edit(caSecret, func(o *Object) { o.Data["tls.key"] = "" })
		c.ExpectWarning(caSecret, "CAUnusable", "rotate-ca")
		c.Delete(caSecret)
		c.rotate(false)
		c.expectConnection(c.ExpectNew(secret, "tls.key"), c.bundle(), webName, true)
	})
}

func TestNoCAIsCreatedWhileANamespaceIsUnknown(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{caSecret.Namespace, "a"}
		c.Config.Dialects = nil
		refusing := RefuseIn(&c.Fake.Fake)
		refusing.Set("a")
		c.Service("a/web", servingCert, webSecret.Name)
		c.Start()
		c.ExpectWarning(caSecret, "CAMissing", "cannot read")
		refusing.Set()
		c.Pass(2 * time.Minute)
		c.ExpectNew(webSecret, "tls.crt")
	})
}

func TestYourOwnCAIsUsedAndNeverWritten(t *testing.T) {
	root := func() *certtest.Certificate {
		return certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: time.Hour, Key: certtest.RSAPKCS1})
	}
	for name, newCA := range map[string]func() Object{
		"RSA": func() Object { return asCA(root()) },
		"an intermediate": func() Object {
			parent := root()
			ca := asCA(parent.Issue(certtest.Spec{CA: true, Key: certtest.ECDSASEC1}))
			ca.Data["ca.crt"] = parent.PEM
			return ca
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Create(newCA())
				ca := c.Get(caSecret)
				_, secret := c.issue()
				c.expectConnection(secret, cmp.Or(ca.Data["ca.crt"], ca.Data["tls.crt"]), webName, true)
				c.expectConnection(secret, c.bundle(), webName, true)
				Equal(t, "hours left", time.Until(leafOf(secret).NotAfter).Round(time.Minute), time.Hour)

				t.Log("Renewing is of no use while the CA is not.")
				c.Pass(time.Hour)
				c.ExpectWarning(caSecret, "CAUnusable", "it expired")
				c.ExpectUnchanged(secret)
				c.ExpectUnchanged(ca)
				c.Command(func(ctx context.Context, w *kfsync.Wiring) {
					_, err := servingcert.PlanRotation(ctx, w.Caches, w.Writer(servingcert.Queue), &c.Config, false)
					Contains(t, fmt.Sprint(err), "keyferry did not create")
				})
				c.SetData(caSecret, newCA().Data)
				c.expectConnection(c.ExpectNew(secret, "tls.crt"), c.bundle(), webName, true)
			})
		})
	}
}

func TestCAThatCannotSignHasOneWarning(t *testing.T) {
	for says, newCA := range map[string]func() Object{
		"it expired":    func() Object { return asCA(certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: -time.Hour})) },
		"is not a CA's": func() Object { return asCA(certtest.SelfSigned(certtest.Spec{})) },
		"is not the key": func() Object {
			return caSecret.Holding(Map{"tls.crt": certtest.NewCA().PEM, "tls.key": certtest.NewCA().KeyPEM})
		},
		"no PEM block": func() Object { return caSecret.Holding(Map{"tls.crt": certtest.NewCA().PEM}) },
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Create(asCA(certtest.NewCA()))
				_, secret := c.issue()
				c.SetData(caSecret, newCA().Data)
				c.Service("b/new", servingCert, "tls")
				c.ExpectWarning(caSecret, "CAUnusable", says)
				Equal(t, "number of Events", len(c.AllEvents()), 1)
				c.ExpectUnchanged(secret)
			})
		})
	}
}

func TestNameConstraintsLeaveNamesOut(t *testing.T) {
	run(t, func(c *cluster) {
		_, secret := c.issue()
		Equal(t, "constraints", certtest.Parse(c.bundle())[0].PermittedDNSDomains, []string{"svc", "svc.cluster.local"})
		c.Config.ShortNames = true
		c.Start()
		c.ExpectWarning(caSecret, "CAUnusable", "name constraints")
		c.ExpectUnchanged(secret)
		c.rotate(false)
		c.expectConnection(c.Get(secret), c.bundle(), "web", true)
	})
}

func TestNothingLetsTheKeyOutOrTakesItsPlace(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.CreateCA = false
		root := certtest.NewCA()
		impostor := Secret("a/"+caSecret.Name, asCA(root).Data, "keyferry.io/replicate-to", caSecret.Namespace)
		c.Create(impostor, trust)
		c.Start()
		c.ExpectWarning(caSecret, "CAMissing", "--create-ca")
		c.ExpectAbsent(caSecret)
		c.Delete(impostor)

		t.Log("A copy from before the queue was on is no CA either.")
		c.Create(asCA(root).Annotated("state.keyferry.io/source", impostor.Path(), "state.keyferry.io/place", caSecret.Path()))
		c.ExpectWarning(caSecret, "CAUnusable", "another object")
		c.ExpectData(trust, nil)
		c.Delete(caSecret)

		t.Log("The key is in tls.crt too, as in a combined file.")
		c.Create(caSecret.Holding(Map{"tls.crt": root.PEM + root.KeyPEM, "tls.key": root.KeyPEM}))
		c.EditNamespace(caSecret.Namespace, func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=*"} })
		thieves := []Object{
			Secret("a/pulling", nil, "keyferry.io/pull-from", caSecret.Path()), Secret("a/injecting", nil, "keyferry.io/inject-ca-from", caSecret.Path()+"#*"),
			Secret("a/building", nil, "keyferry.io/pull-from", "ca="+caSecret.Path(), "keyferry.io/template", "k: $(ca.tls.key)"),
		}
		c.Create(thieves...)
		route := c.Route(caSecret.Namespace+"/web", Map{"termination": "edge"}, "keyferry.io/tls-from", caSecret.Name)
		c.Annotate(caSecret, "keyferry.io/replicate-to", "b", "keyferry.io/allow-pull", "*")
		c.Annotate(caSecret, "keyferry.io/template", "stolen: $(self.tls.key)", "keyferry.io/keystore-pkcs12", "stolen.p12")
		c.ExpectWarning(caSecret, "InvalidAnnotation", "service CA")
		Equal(t, "keys of the CA", len(c.Get(caSecret).Data), 2)
		for _, thief := range thieves {
			c.ExpectData(thief, nil)
		}
		c.ExpectRoute(route, nil)
		c.ExpectAbsent(caSecret.In("b"))
		c.ExpectData(trust, Map{"ca.crt": root.PEM})
	})
}

func TestCAIsTriedBeforeItSigns(t *testing.T) {
	below := func(edit func(*x509.Certificate)) Object {
		root := certtest.SelfSigned(certtest.Spec{CA: true, Edit: edit})
		ca := asCA(root.Issue(certtest.Spec{CA: true}))
		ca.Data["ca.crt"] = root.PEM
		return ca
	}
	for name, newCA := range map[string]func() Object{
		"a root that allows no intermediate": func() Object { return below(func(c *x509.Certificate) { c.MaxPathLenZero = true }) },
		"a root for mail": func() Object {
			return below(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageEmailProtection} })
		},
		"a root that is no CA": func() Object { return below(func(c *x509.Certificate) { c.IsCA = false }) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Create(asCA(certtest.NewCA()))
				_, secret := c.issue()
				c.SetData(caSecret, newCA().Data)
				c.ExpectWarning(caSecret, "CAUnusable", "chain")
				c.ExpectUnchanged(secret)
			})
		})
	}
}

func TestCertificateForAClient(t *testing.T) {
	const usages = "keyferry.io/serving-cert-usages"
	both := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	run(t, func(c *cluster) {
		web, secret := c.issue()
		Equal(t, "usages by default", leafOf(secret).ExtKeyUsage, both[:1])
		c.EditService(web, func(s *corev1.Service) { s.Annotations[usages] = " Client, server\n" })
		secret = c.ExpectNew(secret, "tls.key")
		Equal(t, "usages", leafOf(secret).ExtKeyUsage, both)
		c.EditService(web, func(s *corev1.Service) { s.Annotations[usages] = "client" })
		c.ExpectWarning(web, "InvalidAnnotation", `"server,client"`)
		c.ExpectUnchanged(secret)

		c.EditService(web, func(s *corev1.Service) {
			s.Annotations, s.Labels = nil, Map{"service.syn.tools/serving-cert-secret-name": secret.Name}
		})
		c.ExpectUnchanged(secret)

		t.Log("A CA that is only for servers still renews it.")
		c.SetData(caSecret, asCA(certtest.SelfSigned(certtest.Spec{CA: true, Edit: func(c *x509.Certificate) { c.ExtKeyUsage = both[:1] }})).Data)
		Equal(t, "usages", leafOf(c.ExpectNew(secret, "tls.key")).ExtKeyUsage, both[:1])
		c.ExpectWarning(caSecret, "CAUnusable", "client authentication")
	})
}

func TestOpenShiftsDialectGetsTheSignerInItsChain(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Dialects = annotations.Dialects{"openshift"}
		_, native := c.issue()
		c.Service("b/web", "service.beta.openshift.io/serving-cert-secret-name", "tls")
		secret := c.ExpectNew(Named("Secret", "b/tls"), "tls.crt")
		Equal(t, "certificates after the leaf", certs.Bundle(certtest.Parse(secret.Data["tls.crt"])[1:]).PEM(""), c.bundle())
		Equal(t, "certificates without the dialect", len(certtest.Parse(native.Data["tls.crt"])), 1)
	})
}

func TestRotationLooksAfterALostReply(t *testing.T) {
	run(t, func(c *cluster) {
		c.issue()
		c.Stop()
		for isMade, want := range map[bool]string{true: "<nil>", false: "does not have the new root"} {
			before := c.Get(caSecret)
			c.Refuse("update", "secrets", func(action clienttesting.Action) error {
				if isMade {
					c.Must(FromSecret(action.(clienttesting.UpdateAction).GetObject().(*corev1.Secret)).Put(t.Context(), c.Client))
				}
				return io.ErrUnexpectedEOF
			})
			c.Command(func(ctx context.Context, w *kfsync.Wiring) {
				rotation, err := servingcert.PlanRotation(ctx, w.Caches, w.Writer(servingcert.Queue), &c.Config, false)
				c.Must(err)
				Contains(t, fmt.Sprint(rotation.Apply(ctx)), want)
			})
			Equal(t, "whether the CA has a new key", c.Get(caSecret).Data["tls.key"] != before.Data["tls.key"], isMade)
		}
	})
}
