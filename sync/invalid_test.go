package sync_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

// This test runs every sync function. It is in this package because the gateway's stand-in can be reached only from here.

const (
	native     = "keyferry.io/"
	replikator = "v1alpha1.replikator.pecke.tt/"
	mittwald   = "replicator.v1.mittwald.de/"
	reflector  = "reflector.v1.k8s.emberstack.com/"
	certUtils  = "cert-utils-operator.redhat-cop.io/"

	// gatewayWrite stands for any write to the gateway.
	gatewayWrite = "the gateway"
)

var seeds = flag.Uint64("invalid.seeds", 40, "number of random states in which an annotation is made invalid")

// annotation is a key with a valid value and an invalid one.
type annotation struct{ key, valid, invalid string }

// rule is an annotation on an object, with the targets that it governs as Requests names them.
type rule struct {
	annotation
	on      Object
	governs []string
}

// state is a valid cluster that is built at random.
type state struct {
	*harness.Harness
	kong    *kongtest.Server
	random  *rand.Rand
	rules   []rule
	sources []Object
}

func oneOf[T any](s *state, choices ...T) T {
	return choices[s.random.IntN(len(choices))]
}

func (s *state) someOf(choices ...annotation) []annotation {
	return slices.DeleteFunc(choices, func(annotation) bool { return s.random.IntN(2) == 0 })
}

func (s *state) annotate(o Object, governs []string, annotations ...annotation) {
	for _, a := range annotations {
		s.rules = append(s.rules, rule{a, o, governs})
		s.replace(o, "", a.key, a.valid)
	}
}

// replace removes one annotation and sets another, in one write.
func (s *state) replace(o Object, oldKey, key, value string) {
	edit := func(annotations Map) Map {
		edited := Map{}
		maps.Copy(edited, annotations)
		delete(edited, oldKey)
		edited[key] = value
		return edited
	}
	switch o.Kind {
	case "Namespace":
		s.EditNamespace(o.Name, func(n *corev1.Namespace) { n.Annotations = edit(n.Annotations) })
	case "Route":
		annotations := map[string]*string{oldKey: nil}
		annotations[key] = &value
		text, err := json.Marshal(annotations)
		s.Must(err)
		s.PatchRoute(o, fmt.Sprintf(`{"metadata":{"annotations":%s}}`, text))
	default:
		s.Edit(o, func(o *Object) { o.Annotations = edit(o.Annotations) })
	}
}

func (s *state) addSource(path string) Object {
	source := Secret(path, certtest.NewCA().TLSData())
	s.Create(source)
	s.sources = append(s.sources, source)
	return source
}

func (s *state) addPush() {
	source, copies := s.addSource("src/pushed"), []string{"secrets team-a/pushed", "secrets team-b/pushed", "secrets bystander/pushed"}
	s.annotate(source, copies, oneOf(s,
		[]annotation{{native + "replicate-to", "team-*", "team-.*"}},
		[]annotation{{native + "replicate-to-selector", "tier=web", "tier in web"}},
		[]annotation{{replikator + "replicate-to", "team-*", ""}, {replikator + "enabled", "true", "yes"}},
		[]annotation{{mittwald + "replicate-to", "team-.*", "team-(.*"}},
		[]annotation{{mittwald + "replicate-to-matching", "tier=web", "=web"}},
		[]annotation{{"kubed.appscode.com/sync", "tier=web", "tier in"}},
		[]annotation{
			{reflector + "reflection-allowed-namespaces", "team-.*", "*"}, {reflector + "reflection-auto-namespaces-selector", "tier", "tier notin ()"},
			{reflector + "reflection-allowed", "true", "1"}, {reflector + "reflection-auto-enabled", "true", ""},
		},
	)...)
	s.annotate(source, copies, s.someOf(
		annotation{native + "keys", "!tls.key", "!tls.kye"},
		annotation{replikator + "replicate-keys", "tls.crt,ca.crt", "tls.crt,ca.cr"},
		annotation{native + "copy-labels", "*", "a b!"},
		annotation{native + "deletion-policy", "Delete", "Remove"},
		annotation{native + "deletion-delay", "1s", "1"},
		annotation{native + "missing-source-delay", "1h", "-1h"},
		annotation{native + "replicate-type", "example.com/pair", "opaqe"},
	)...)
	s.annotate(Named("Namespace", "team-a"), copies[:1], s.someOf(annotation{native + "accept-from", "src", "!other"})...)
}

func (s *state) addPull() {
	source, target, governs := s.addSource("src/pulled"), Secret("team-b/target", nil), []string{"secrets team-b/target"}
	s.Create(target)
	fromNative := annotation{native + "pull-from", "src/pulled", "src/"}
	switch oneOf(s, "native", "grant", "mittwald", "reflector", "crossplane") {
	case "native":
		s.annotate(source, governs, annotation{native + "allow-pull", "team-b", "team-b/"})
		s.annotate(target, governs, fromNative)
	case "grant":
		s.annotate(Named("Namespace", "src"), governs, annotation{native + "grant-pull", "pulled=team-b", "pulled=team-b, pulled"})
		s.annotate(target, governs, fromNative)
	case "mittwald":
		s.annotate(source, governs, annotation{mittwald + "replication-allowed", "true", "yes"}, annotation{mittwald + "replication-allowed-namespaces", "team-b", "team-b,("})
		s.annotate(target, governs, annotation{mittwald + "replicate-from", "src/pulled", "pulled"})
	case "reflector":
		s.annotate(source, governs, annotation{reflector + "reflection-allowed-namespaces", "team-b", "team-b,*"}, annotation{reflector + "reflection-allowed", "true", "on"})
		s.annotate(target, governs, annotation{reflector + "reflects", "src/pulled", "src:pulled"})
	case "crossplane":
		s.annotate(source, governs, annotation{"to.propagate.crossplane.io/", "team-b/target", "target"})
		s.annotate(target, governs, annotation{"from.propagate.crossplane.io/namespace", "src", ""}, annotation{"from.propagate.crossplane.io/name", "pulled", "Pulled"})
	}
	s.annotate(source, governs, s.someOf(annotation{native + "keys", "tls.crt, ca.crt", "tls.crt, CA.crt"})...)
	s.annotate(target, governs, s.someOf(annotation{native + "pull-keys", "tls.crt=cert", "tls.crt=cert, ca.crtt"})...)
	if oneOf(s, true, false) {
		s.annotate(target, []string{"secrets team-b/beside"}, annotation{native + "replicate-as", "beside", "Beside"}, annotation{native + "replicate-to", ".", ".."})
	}
}

func (s *state) addInjection() {
	source, target, governs := s.addSource("src/ca"), ConfigMap("team-b/trust", nil), []string{"configmaps team-b/trust"}
	s.addSource("src/service-ca")
	s.Create(target)
	switch oneOf(s, "allow-inject", "allow-pull", "grant-inject") {
	case "grant-inject":
		s.annotate(Named("Namespace", "src"), governs, annotation{native + "grant-inject", "ca=team-b", "ca=team-b, =x"})
	case "allow-pull":
		s.annotate(source, governs, annotation{native + "allow-pull", "team-b", "!x"})
	case "allow-inject":
		s.annotate(source, governs, annotation{native + "allow-inject", "team-b", "team-b, //x"})
	}
	s.annotate(target, governs, s.someOf(
		annotation{native + "inject-ca-key", "root.pem", "root pem"},
		annotation{native + "ca-overlap", "true", "sure"},
		annotation{native + "inject-ca", "true", ""},
	)...)
	s.annotate(target, governs, annotation{native + "inject-ca-from", "src/ca", "src/ca#"})
}

func (s *state) addRoute() {
	s.addSource("team-b/route-tls")
	route, governs := s.Route("team-b/web", Map{"termination": "reencrypt"}), []string{"routes team-b/web"}
	keys := oneOf(s,
		[]string{native + "tls-from", native + "destination-ca-from", native + "inject-ca"},
		[]string{certUtils + "certs-from-secret", certUtils + "destinationCA-from-secret", certUtils + "inject-CA"},
	)
	s.annotate(route, governs, annotation{keys[0], "route-tls", ""})
	s.annotate(route, governs, s.someOf(annotation{keys[1], "route-tls", "a/b"}, annotation{keys[2], "false", "no"})...)
}

// addGateway annotates a source or a copy.
func (s *state) addGateway() {
	secret := s.addSource("src/gateway")
	if oneOf(s, true, false) {
		s.Annotate(secret, native+"replicate-to", "team-b")
		secret = s.ExpectData(secret.In("team-b"), secret.Data)
	}
	s.annotate(secret, []string{gatewayWrite}, annotation{"keyferry.io/kong-snis", "shop.example.com", "https://shop.example.com"})
}

// misspell changes one letter of a key, or its case.
func (s *state) misspell(key string) string {
	i := s.random.IntN(len(key) - 1)
	misspelt := oneOf(s, key[:i]+key[i+1:], key[:i]+"x"+key[i:], key[:i]+key[i+1:i+2]+key[i:i+1]+key[i+2:], key[:i]+strings.ToUpper(key[i:i+1])+key[i+1:])
	if misspelt == key || !strings.Contains(misspelt, "/") || strings.HasSuffix(key, "/") != strings.HasSuffix(misspelt, "/") {
		return s.misspell(key)
	}
	return misspelt
}

// written returns which of the targets were written since the last call.
func (s *state) written(targets []string) []string {
	s.Pass(time.Minute)
	requests := slices.DeleteFunc(s.Requests(), func(request string) bool { return strings.HasPrefix(request, "get ") })
	if len(s.kong.TakeWrites()) > 0 {
		requests = append(requests, "put "+gatewayWrite)
	}
	return slices.DeleteFunc(requests, func(request string) bool {
		_, target, _ := strings.Cut(request, " ")
		return !slices.Contains(targets, target)
	})
}

func TestInvalidAnnotationWritesNothingThatItGoverns(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			harness.Run(t, "*", func(c *harness.Harness) {
				kong := kongtest.New()
				c.Config.Kong, c.Config.ServiceCA = reach(kong), object.Ref{Kind: object.Secret, Namespace: "src", Name: "service-ca"}
				c.Namespaces("src", "bystander")
				c.Create(Named("Namespace", "team-a").Labelled("tier", "web"), Named("Namespace", "team-b").Labelled("tier", "web"))
				s := &state{Harness: c, kong: kong, random: rand.New(rand.NewPCG(seed, 0))}
				// The daemon must not see an object with only some of its annotations, which is another valid state.
				for _, add := range []func(){s.addPush, s.addPull, s.addInjection, s.addRoute, c.Start, s.addGateway} {
					add()
				}
				s.written(nil)
				Lacks(t, c.Metrics(), "keyferry_blocked")

				broken := oneOf(s, s.rules...)
				key, value := broken.key, broken.invalid
				if oneOf(s, true, false) {
					key, value = s.misspell(broken.key), broken.valid
				}
				t.Logf("%s gets %s=%q", broken.on, key, value)
				s.replace(broken.on, broken.key, key, value)
				c.ExpectWarning(broken.on, "InvalidAnnotation")
				for _, source := range s.sources {
					c.SetData(source, certtest.NewCA().TLSData())
				}
				Equal(t, "writes while it is invalid", s.written(broken.governs), nil)
				c.Start()
				Equal(t, "writes after a restart", s.written(broken.governs), nil)

				s.replace(broken.on, key, broken.key, broken.valid)
				Equal(t, "whether the rotation arrives once it is valid", len(s.written(broken.governs)) > 0, true)
				Lacks(t, c.Metrics(), "keyferry_blocked")
			})
		})
	}
}
