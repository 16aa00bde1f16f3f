package dataplane_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers/ingresses"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
	"github.com/keyferry/keyferry/sync/dataplane"
)

const (
	snis  = "keyferry.io/kong-snis"
	tag   = "cluster-1"
	token = "s3cr3t-token"
	caID  = "0a0a0a0a-1111-2222-3333-444444444444"
)

type cluster struct {
	*harness.Harness
	kong *kongtest.Server
	// afterAnswer, if set, runs between the stand-in's answer to a request and keyferry's reading it.
	afterAnswer atomic.Pointer[func(*http.Request)]
}

// RoundTrip reaches the stand-in without a socket, which the fake clock could not wait on.
func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	c.kong.ServeHTTP(response, request)
	if hook := c.afterAnswer.Load(); hook != nil {
		(*hook)(request)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return response.Result(), nil
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	c := &cluster{kong: kongtest.New()}
	c.kong.With(func(s *kongtest.State) { s.Token = token })
	harness.Run(t, "dataplane", func(h *harness.Harness) {
		c.Harness = h
		c.Config.Kong = &config.Kong{AdminURL: &url.URL{Scheme: "http", Host: "kong.invalid"}, Tag: tag, TokenFile: filepath.Join(t.TempDir(), "token"), Transport: c}
		c.Must(os.WriteFile(c.Config.Kong.TokenFile, []byte(token+"\r\n"), 0o600))
		c.Start()
		test(c)
	})
}

// certificate creates a TLS Secret.
func (c *cluster) certificate(path string, annotations ...string) Object {
	secret := Secret(path, certtest.NewCA().TLSData(), annotations...)
	c.Create(secret)
	c.Pass(time.Second)
	return c.Get(secret)
}

func authority(path, id string, ca *certtest.Certificate) Object {
	return Secret(path, Map{"id": id, "cert": ca.PEM}).Labelled("konghq.com/ca-cert", "true")
}

// expectHosts expects the gateway to have exactly these Secrets, with these hosts.
func (c *cluster) expectHosts(want map[*Object]string) {
	c.T.Helper()
	c.Pass(time.Second)
	wanted, got := Map{}, Map{}
	for secret, hosts := range want {
		wanted[string(secret.UID)] = hosts + " " + strings.TrimSpace(secret.Data["tls.crt"])
	}
	for id, e := range c.kong.Entities(kongtest.Certificates) {
		got[id] = strings.Join(e.SNIs, ",") + " " + e.Cert
	}
	Equal(c.T, "certificates", got, wanted)
}

func (c *cluster) expectAuthorities(want Map) {
	c.T.Helper()
	c.Pass(time.Second)
	got := Map{}
	for id, e := range c.kong.Entities(kongtest.Authorities) {
		got[id] = e.Cert + "\n"
	}
	Equal(c.T, "CA certificates", got, want)
}

func TestSecretIsInTheGatewayWhileAnythingRefersToIt(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls")
		c.certificate("a/unrelated")
		c.Ingress("a/other-class", "nginx", "unrelated", "no.example.com")
		c.Gateway("a/other-class", `{"gatewayClassName":"istio","listeners":[{"tls":{"certificateRefs":[{"name":"unrelated"}]}}]}`)
		c.ExpectRequests()

		ingress := c.Ingress("a/web", "kong", "tls", "a.example.com", "b.example.com")
		gateway := c.Gateway("a/web", `{"gatewayClassName":"kong","listeners":[
			{"hostname":"*.example.com","tls":{"certificateRefs":[{"name":"tls"},{"name":"unrelated","namespace":"b"},{"name":"unrelated","kind":"ConfigMap"}]}},
			{"hostname":"b.example.com","tls":{"certificateRefs":[{"name":"tls","kind":"Secret","namespace":"a"}]}},
			{"hostname":"plain.example.com"}]}`)
		service, hostless := c.Service("a/web", "konghq.com/client-cert", " tls "), c.Ingress("a/hostless", "kong", "tls")
		c.expectHosts(map[*Object]string{&secret: "*.example.com,a.example.com,b.example.com"})
		Equal(t, "tags", c.kong.Entities(kongtest.Certificates)[string(secret.UID)].Tags, []string{tag, "k8s-namespace:a", "k8s-name:tls"})
		c.ExpectRequests("get secrets a/tls")

		secret.Data = certtest.NewCA().TLSData()
		c.SetData(secret, secret.Data)
		c.Delete(ingress)
		c.expectHosts(map[*Object]string{&secret: "*.example.com,b.example.com"})
		c.Delete(gateway)
		c.Delete(service)
		c.expectHosts(map[*Object]string{&secret: ""})
		c.Stop()
		c.Delete(hostless)
		c.Start()
		c.expectHosts(nil)
	})
}

func TestHostsMoveAndSwap(t *testing.T) {
	run(t, func(c *cluster) {
		first, second := c.certificate("a/first"), c.certificate("a/second", snis, "Own.Example.com,\n")
		c.Ingress("a/x", "kong", "first", "x.example.com")
		c.Ingress("a/y", "kong", "second", "y.example.com")
		c.expectHosts(map[*Object]string{&first: "x.example.com", &second: "own.example.com,y.example.com"})
		c.Stop()
		c.Ingress("a/x", "kong", "second", "x.example.com")
		c.Ingress("a/y", "kong", "first", "y.example.com")
		c.Start()
		c.expectHosts(map[*Object]string{&first: "y.example.com", &second: "own.example.com,x.example.com"})
		c.Ingress("a/y", "kong", "second", "y.example.com")
		c.expectHosts(map[*Object]string{&second: "own.example.com,x.example.com,y.example.com"})
		Equal(t, "Events", c.AllEvents(), nil)
	})
}

func TestHostStaysWithItsSecretOrElseGoesToTheOldest(t *testing.T) {
	run(t, func(c *cluster) {
		oldest, older, holder := c.certificate("c/oldest"), c.certificate("b/older"), c.certificate("a/holder", snis, "h")
		c.Annotate(older, snis, "h")
		c.Annotate(oldest, snis, "h")
		c.expectHosts(map[*Object]string{&holder: "h", &older: "", &oldest: ""})
		c.ExpectWarning(oldest, "GatewayConflict", "h: Secret a/holder has it")
		c.Delete(holder)
		c.expectHosts(map[*Object]string{&older: "", &oldest: "h"})
	})
}

func TestRecreatedSecretGetsANewEntity(t *testing.T) {
	run(t, func(c *cluster) {
		old := c.certificate("a/tls", snis, "h")
		c.Stop()
		c.Delete(old)
		c.Create(Secret("a/tls", nil, snis, "h"))
		c.Start()
		c.expectHosts(map[*Object]string{&old: "h"})
		c.SetData(old, certtest.NewCA().TLSData())
		c.expectHosts(map[*Object]string{new(c.Get(old)): "h"})
	})
}

func TestInvalidSecretKeepsTheLastGoodOneAndLetsHostsGo(t *testing.T) {
	run(t, func(c *cluster) {
		broken, sound := c.certificate("a/broken", snis, "x, y"), c.certificate("a/sound")
		c.SetData(broken, Map{"tls.crt": broken.Data["tls.crt"], "tls.key": sound.Data["tls.key"]})
		c.ExpectWarning(broken, "InvalidCertificate", "not the key")
		c.expectHosts(map[*Object]string{&broken: "x,y"})
		c.Annotate(broken, snis, "x")
		c.Annotate(sound, snis, "y")
		c.expectHosts(map[*Object]string{&broken: "x", &sound: "y"})
	})
}

func TestGatewayKeepsItsGoodCertificateUntilTheNextIsValid(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls", snis, "x")
		c.expectHosts(map[*Object]string{&secret: "x"})
		early := certtest.SelfSigned(certtest.Spec{Start: 2 * time.Minute})
		renewed := secret.Holding(Map{"tls.crt": early.PEM, "tls.key": early.KeyPEM})
		c.SetData(secret, renewed.Data)
		c.ExpectWarning(secret, "InvalidCertificate", "not valid yet")
		c.expectHosts(map[*Object]string{&secret: "x"})
		c.Pass(3 * time.Minute)
		c.expectHosts(map[*Object]string{&renewed: "x"})
	})
}

func TestMistakeOrFlagDeletesNothing(t *testing.T) {
	run(t, func(c *cluster) {
		misspelt, port, refused := c.certificate("a/misspelt", snis, "x"), c.certificate("a/port", snis, "y"), c.certificate("b/refused", snis, "z")
		c.Edit(misspelt, func(o *Object) { o.Annotations = Map{"keyferry.io/kong-sni": "x"} })
		c.Annotate(port, snis, "y:443")
		c.Config.KongNamespaces = c.Globs("a")
		c.Start()
		c.certificate("b/new", snis, "n")
		missing := c.Ingress("a/web", "kong", "absent", "m")
		c.ExpectNoWarning(c.Ingress("b/web", "kong", "absent", "m"))
		c.ExpectWarning(misspelt, "InvalidAnnotation", "did you mean "+snis)
		c.ExpectWarning(port, "InvalidAnnotation", "without port")
		c.ExpectWarning(refused, "PushRefused", "--kong-namespaces")
		c.ExpectWarning(missing, "SourceUnavailable", "Secret a/absent")
		c.expectHosts(map[*Object]string{&misspelt: "x", &port: "y", &refused: "z"})
	})
}

func TestUntaggedEntitiesAreLeftAlone(t *testing.T) {
	run(t, func(c *cluster) {
		sameID, sameHost, ca := c.certificate("a/same-id"), c.certificate("a/same-host"), authority("a/ca", caID, certtest.NewCA())
		// They arrive after the last listing.
		c.kong.With(func(s *kongtest.State) {
			s.Entities[kongtest.Certificates][string(sameID.UID)] = kongtest.Entity{ID: string(sameID.UID), SNIs: []string{"taken"}, Tags: []string{"cluster-2"}}
			s.Entities[kongtest.Authorities][caID] = kongtest.Entity{ID: caID}
		})
		c.Create(ca)
		c.Annotate(sameID, snis, "x")
		c.Pass(time.Second)
		c.Annotate(sameHost, snis, "taken, free")
		for _, secret := range []Object{sameID, sameHost, ca} {
			c.ExpectWarning(secret, "GatewayConflict", "without this cluster's tag")
			c.Delete(secret)
		}
		c.Pass(time.Minute)
		path := "/certificates/" + string(sameHost.UID)
		Equal(t, "writes", c.kong.TakeWrites(), []string{"PUT " + path, "DELETE " + path})
	})
}

func TestCertificateWithOnlyTheClusterTagIsTakenOverInPlace(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls", snis, "h")
		c.kong.With(func(s *kongtest.State) {
			e := s.Entities[kongtest.Certificates][string(secret.UID)]
			e.Tags, s.Writes = []string{"theirs", tag}, nil
			s.Entities[kongtest.Certificates][e.ID] = e
		})
		c.Pass(time.Minute)
		Equal(t, "writes", c.kong.TakeWrites(), []string{"PUT /certificates/" + string(secret.UID)})
		Equal(t, "tags", c.kong.Entities(kongtest.Certificates)[string(secret.UID)].Tags, []string{tag, "k8s-namespace:a", "k8s-name:tls", "theirs"})
	})
}

func TestAuthorities(t *testing.T) {
	run(t, func(c *cluster) {
		first, second := certtest.NewCA(), certtest.NewCA()
		holder, rival := authority("b/holder", " "+strings.ToUpper(caID)+"\n", first), authority("a/rival", "", first).Holding(Map{"id": caID, "ca.crt": second.PEM})
		c.Create(holder)
		c.expectAuthorities(Map{caID: first.PEM})
		c.Create(rival)
		c.ExpectWarning(rival, "GatewayConflict", "Secret b/holder")

		for says, data := range map[string]Map{
			"must hold a UUID": {"id": "../services/" + caID, "cert": first.PEM},
			"several":          {"id": caID, "cert": first.PEM + second.PEM},
			"not a CA's":       {"id": caID, "cert": first.Issue(certtest.Spec{}).PEM},
			"has expired":      {"id": caID, "cert": certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: -time.Hour}).PEM},
		} {
			c.SetData(holder, data)
			Lacks(t, c.ExpectWarning(holder, "InvalidCertificate", says), "services")
			c.expectAuthorities(Map{caID: first.PEM})
		}

		c.Delete(holder)
		c.expectAuthorities(Map{caID: second.PEM})
		Equal(t, "writes", c.kong.TakeWrites(), slices.Repeat([]string{"PUT /ca_certificates/" + caID}, 2))

		twin := authority("a/twin", strings.ReplaceAll(caID, "0a", "0b"), second)
		c.Create(twin)
		c.ExpectWarning(twin, "WriteFailed", "409", "under another id")
	})
}

func TestEntityInUseGoesOnceKongLetsIt(t *testing.T) {
	run(t, func(c *cluster) {
		secret, ca := c.certificate("a/tls", snis, "h"), authority("a/ca", caID, certtest.NewCA())
		c.Create(ca)
		c.Pass(time.Second)
		c.kong.With(func(s *kongtest.State) { s.InUse[caID], s.InUse[string(secret.UID)] = true, true })
		c.Unannotate(secret, snis)
		c.Delete(ca)
		c.ExpectWarning(secret, "WriteFailed", "cannot delete", "service or upstream still uses it")
		c.ExpectWarning(ca, "WriteFailed", "service or plugin still uses it")

		// The refused delete has cost it its SNIs.
		c.Annotate(secret, snis, "h")
		c.expectHosts(map[*Object]string{&secret: "h"})
		c.kong.With(func(s *kongtest.State) { clear(s.InUse) })
		c.Pass(time.Minute)
		c.expectAuthorities(nil)
	})
}

func TestDriftIsFoundOnEveryPageAndRestWritesNothing(t *testing.T) {
	run(t, func(c *cluster) {
		c.Stop()
		data := certtest.NewCA().TLSData()
		for i := range 250 {
			c.Create(Secret(fmt.Sprintf("a/s%d", i), data, snis, fmt.Sprintf("h%d", i)))
		}
		c.Start()
		Equal(t, "first writes", len(c.kong.TakeWrites()), 250)
		c.Start()
		c.Pass(2 * time.Minute)
		Equal(t, "writes at rest", c.kong.TakeWrites(), nil)

		want := c.kong.Entities(kongtest.Certificates)
		ids := slices.Sorted(maps.Keys(want))
		c.kong.With(func(s *kongtest.State) {
			delete(s.Entities[kongtest.Certificates], ids[0])
			last := want[ids[249]]
			last.SNIs = nil
			s.Entities[kongtest.Certificates][last.ID] = last
		})
		c.Pass(dataplane.ListPeriod)
		Equal(t, "certificates", c.kong.Entities(kongtest.Certificates), want)
		Equal(t, "repairs", len(c.kong.TakeWrites()), 2)
	})
}

func TestSickGatewayIsReportedAndRecovers(t *testing.T) {
	answer := func(status int) func(*kongtest.State) {
		return func(s *kongtest.State) {
			s.Intercept = func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/elsewhere" {
					t.Error("a redirect was followed")
				}
				w.Header().Set("Location", "/elsewhere")
				http.Error(w, r.Header.Get("Kong-Admin-Token"), status)
			}
		}
	}
	for says, sicken := range map[string]func(*kongtest.State){
		"check --kong-admin-token-file": func(s *kongtest.State) { s.Token = "another" },
		"database-backed":               func(s *kongtest.State) { s.DBLess = true },
		"503":                           answer(http.StatusServiceUnavailable),
		"redirects are not followed":    answer(http.StatusTemporaryRedirect),
		"not the Admin API's JSON":      answer(http.StatusOK),
		"does not answer": func(s *kongtest.State) {
			s.Intercept = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		},
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.kong.With(sicken)
				secret := c.certificate("a/tls", snis, "h")
				c.Pass(3 * time.Minute)
				Lacks(t, c.ExpectWarning(secret, "WriteFailed", says), token)
				c.Start()
				c.Pass(time.Minute)
				Lacks(t, c.ExpectWarning(secret, "GatewayUnavailable", says), token)

				c.kong.With(func(s *kongtest.State) { s.Token, s.DBLess, s.Intercept = token, false, nil })
				c.Pass(time.Minute)
				c.expectHosts(map[*Object]string{&secret: "h"})
				Lacks(t, c.Metrics(), "keyferry_blocked")
			})
		})
	}
}

func TestWriteDuringAListingIsNotForgotten(t *testing.T) {
	run(t, func(c *cluster) {
		// The listing has read the certificates when it asks for the CAs.
		listing, resume := make(chan struct{}), make(chan struct{})
		c.afterAnswer.Store(new(func(request *http.Request) {
			if request.URL.Path == "/"+kongtest.Authorities {
				c.afterAnswer.Store(nil)
				close(listing)
				<-resume
			}
		}))
		<-listing
		secret := c.certificate("a/tls", snis, "h")
		c.expectHosts(map[*Object]string{&secret: "h"})
		close(resume)
		c.Pass(time.Second)
		Equal(t, "planned writes", len(c.Logged("Wrote")), 1)
	})
}

func TestNewTermDoesNotTrustTheLastTermsViewOfTheGateway(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls", snis, "h")
		c.StandBy()
		// Another leader deletes the certificate, and the Secret comes to need none.
		c.Unannotate(secret, snis)
		c.kong.With(func(s *kongtest.State) { clear(s.Entities[kongtest.Certificates]) })
		c.afterAnswer.Store(new(func(request *http.Request) {
			if request.URL.Path == "" {
				time.Sleep(time.Second)
			}
		}))
		c.Lead()
		c.Pass(2 * time.Second)
		Equal(t, "planned writes", len(c.Logged("Wrote")), 1)
	})
}

func TestWhichIngressesAndListenersCount(t *testing.T) {
	run(t, func(c *cluster) {
		secret := c.certificate("a/tls")
		c.Gateway("a/passthrough", `{"gatewayClassName":"kong","listeners":[{"hostname":"p","tls":{"mode":"Passthrough","certificateRefs":[{"name":"tls"}]}}]}`)
		for host, classes := range map[string][2]string{"annotated-in": {"nginx", "kong"}, "annotated-out": {"kong", "nginx"}} {
			c.Ingress("a/"+host, classes[0], "tls", host)
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"kubernetes.io/ingress.class":%q}}}`, classes[1])
			_, err := c.Client.NetworkingV1().Ingresses("a").Patch(t.Context(), host, types.MergePatchType, patch, metav1.PatchOptions{})
			c.Must(err)
		}
		c.expectHosts(map[*Object]string{&secret: "annotated-in"})
	})
}

func TestIngressWithTooManyHostsFreezesOnlyItsNamespace(t *testing.T) {
	run(t, func(c *cluster) {
		frozen, other := c.certificate("a/tls"), c.certificate("b/tls")
		ingress := c.Ingress("a/web", "kong", "tls", "a.example.com")
		c.expectHosts(map[*Object]string{&frozen: "a.example.com"})

		var hosts []string
		for i := range ingresses.MaxHosts + 1 {
			hosts = append(hosts, fmt.Sprint("h", i, ".example.com"))
		}
		c.Ingress(ingress.Path(), "kong", "tls", hosts...)
		c.Ingress("b/web", "kong", "tls", "b.example.com")
		c.ExpectWarning(ingress, "LimitExceeded", "more than 2000 hosts")
		c.Pass(time.Minute)
		c.expectHosts(map[*Object]string{&frozen: "a.example.com", &other: "b.example.com"})

		c.Ingress(ingress.Path(), "kong", "tls", hosts[0])
		c.expectHosts(map[*Object]string{&frozen: hosts[0], &other: "b.example.com"})
	})
}

func TestCertificateOfASecretOutsideTheListStaysAndKeepsItsHost(t *testing.T) {
	run(t, func(c *cluster) {
		first := Secret("a/tls", certtest.NewCA().TLSData(), snis, "shop.example.com")
		c.Create(first)
		c.Start()
		c.Config.Namespaces = []string{"b"}
		rival := Secret("b/tls", certtest.NewCA().TLSData(), snis, "shop.example.com")
		c.Create(rival)
		c.Start()
		c.Pass(time.Minute)
		Equal(t, "certificates by host", c.kong.Served(), Map{"shop.example.com": first.Data["tls.crt"]})
		c.ExpectWarning(rival, "GatewayConflict", "Secret a/tls has it")
		Contains(t, c.Status(), "the gateway keeps what it has of the Secret, since namespace a is not in --namespaces")
	})
}

func TestOnlySourceNamespacesConfigureTheWholeGateway(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.SourceNamespaces = c.Globs("platform")
		c.Start()
		catchAll, ca := c.certificate("tenant/all", snis, "*"), authority("tenant/ca", caID, certtest.NewCA())
		c.Create(ca)
		own, platform := c.certificate("tenant/own"), c.certificate("platform/all", snis, "*")
		c.Ingress("tenant/web", "kong", "own", "tenant.example.com")
		c.expectHosts(map[*Object]string{&own: "tenant.example.com", &platform: "*"})
		Equal(t, "CA certificates", len(c.kong.Entities(kongtest.Authorities)), 0)
		for _, refused := range []Object{catchAll, ca} {
			c.ExpectWarning(refused, "PushRefused", "--source-namespaces", "--kong-namespaces")
		}

		c.Config.KongNamespaces = c.Globs("*")
		c.Start()
		c.Pass(time.Second)
		Equal(t, "CA certificates with --kong-namespaces", len(c.kong.Entities(kongtest.Authorities)), 1)

		t.Log("Without the flag again, nothing is deleted.")
		c.Config.KongNamespaces = match.List{}
		c.Start()
		c.Pass(time.Minute)
		Equal(t, "CA certificates that are left", len(c.kong.Entities(kongtest.Authorities)), 1)
	})
}
