//go:build e2e && upgrade

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

// upgradeCase follows a few objects through an upgrade and a rollback. Any step may be nil: a case
// for something that the release does not know creates its objects in afterUpgrade.
type upgradeCase struct {
	// beforeUpgrade runs under the release, and checks what that has written.
	beforeUpgrade func()
	// afterUpgrade runs under this tree's daemon. Any write renews an object's marks, so
	// the change that depends on the old marks must be the first that reaches the object.
	afterUpgrade func()
	// afterRollback runs under the release again.
	afterRollback func()
}

func TestUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	for _, binary := range releasedBinaries(t) {
		t.Run(filepath.Base(binary), func(t *testing.T) { testUpgradeAndRollback(t, binary) })
	}
}

func TestUpgradeRecordsGeneratedValuesAndRewritesNothing(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	released := e.Keyferry.WithBinary(releasedBinaries(t)[2])
	e.Namespaces("src", "team-a")
	source := Secret("src/s", certtest.NewCA().TLSData(), generate, "k", generation, "1", templateKey, "url: x$(self.k)",
		keystoreKey, "store.p12", "keyferry.io/keystore-password-key", "k", to, "team-a", allowPull, "team-a")
	pulling := Secret("team-a/pulling", nil, pullFrom, source.Path())
	e.daemon = e.startAs(released)
	e.Create(source, pulling)
	first := e.ExpectNew(pulling, "store.p12")
	e.settle()
	e.stop()

	before := len(e.writes())
	e.start()
	e.settle()
	Equal(t, "writes at the upgrade", e.writes()[before:], []string{"create secrets src/keyferry-history.secret.s"})
	e.Edit(source, func(o *Object) { delete(o.Data, "k") })
	e.ExpectData(source, first.Data)

	t.Log("The keystore that the release wrote is keyferry's to replace.")
	e.Annotate(source, generation, "2")
	second := e.ExpectNew(first, "store.p12")
	e.ExpectData(source.In("team-a"), second.Data)
	e.stop()

	before = len(e.writes())
	e.daemon = e.startAs(released)
	e.settle()
	Equal(t, "writes after a rollback", e.writes()[before:], nil)
}

// releasedBinaries returns the build of each release, oldest first.
func releasedBinaries(t *testing.T) []string {
	t.Helper()
	binaries := strings.Fields(os.Getenv("RELEASED_BINARIES"))
	if len(binaries) == 0 {
		t.Fatal("RELEASED_BINARIES is not set; use make test-upgrade, which sets it")
	}
	return binaries
}

func testUpgradeAndRollback(t *testing.T, releasedBinary string) {
	e := newEnv(t, cluster.Options{})
	released := e.Keyferry.WithBinary(releasedBinary)
	kong := kongtest.New()
	server := httptest.NewServer(kong)
	t.Cleanup(server.Close)
	args := []string{"--dialects=all", "--kong-admin-url=" + server.URL, "--kong-tag=upgrade"}
	e.kubectl("apply", "-f", "manifests/kong/")
	e.installRoutes()
	e.Namespaces("src", "adopted", "created", "dropped", "app", "cert-manager")

	cases := slices.Concat(dialectCases(e), pullCases(e), []upgradeCase{
		retentionCase(e), copiedMetadataCase(e), mergedCopyCase(e), routeCase(e), injectionCase(e), kongCase(e, kong), newAnnotationsCase(e),
	})
	runAll := func(step func(upgradeCase) func()) {
		for _, c := range cases {
			if run := step(c); run != nil {
				run()
			}
		}
		e.settle()
	}
	// switchTo replaces the daemon, and returns what the new one writes before anything else changes.
	switchTo := func(access cluster.Access) []string {
		e.stop()
		before := len(e.writes())
		kong.TakeWrites()
		e.daemon = e.startAs(access, args...)
		e.settle()
		return slices.Concat(e.writes()[before:], kong.TakeWrites())
	}

	t.Log("The release writes every kind of mark.")
	e.daemon = e.startAs(released, args...)
	runAll(func(c upgradeCase) func() { return c.beforeUpgrade })

	t.Log("Without --source-namespaces, this tree leaves everything as it is, and says which value allows the present sources.")
	Equal(t, "writes at an upgrade without the flag", switchTo(e.Keyferry.WithFlags()), []string{"create secrets cert-manager/keyferry-history.secret.service-ca-root"})
	e.kubectl("apply", "-f", "manifests/20-deployment.yaml")
	Contains(t, e.status(e.Admin.WithFlags(), 1, args...), "--source-namespaces='app,src'")

	t.Log("With it, this tree finds nothing to write, and carries on.")
	Equal(t, "writes at the upgrade", switchTo(e.Keyferry), nil)
	runAll(func(c upgradeCase) func() { return c.afterUpgrade })

	t.Log("The release deletes nothing, and carries on.")
	writesAtRollback := switchTo(released)
	Lacks(t, strings.Join(writesAtRollback, "\n"), "delete ", "DELETE ")
	runAll(func(c upgradeCase) func() { return c.afterRollback })
}

// marksIn returns the annotations under state.keyferry.io/, without that prefix.
func marksIn(annotations Map) Map {
	marks := Map{}
	for key, value := range annotations {
		if name, isMark := strings.CutPrefix(key, "state.keyferry.io/"); isMark {
			marks[name] = value
		}
	}
	return marks
}

// expectMarkedCopy expects a copy in the namespace whose marks are a plain native copy's, but for
// those in differences. It returns the copy.
func (e *env) expectMarkedCopy(source Object, namespace string, differences Map) Object {
	e.T.Helper()
	replica := source.In(namespace)
	want := Map{"source": source.Path(), "place": replica.Path(), "dialect": "native", "deletion-policy": "Delete"}
	maps.Copy(want, differences)
	e.Expect(func() error {
		found, _ := e.Find(replica)
		return Differ("marks of "+replica.String(), marksIn(found.Annotations), want)
	})
	replica = e.Get(replica)
	Equal(e.T, "manager of "+replica.String(), replica.Labels["app.kubernetes.io/managed-by"], "keyferry")
	return replica
}

// mittwaldLeftovers are the annotations that mittwald's replicator puts on an object that it has filled.
func mittwaldLeftovers(keys string) []string {
	return []string{mittwald + "replicated-at", "2026-01-01T00:00:00Z", mittwald + "replicated-from-version", "1", mittwald + "replicated-keys", keys}
}

// dialectCases has, in each dialect, a copy that was adopted, one that was created, and one that is deselected.
func dialectCases(e *env) []upgradeCase {
	var cases []upgradeCase
	for _, test := range []struct {
		source Object
		// selectionKey is the annotation that chooses the namespaces, and selectionFormat makes its value from a list.
		selectionKey, selectionFormat string
		// predecessor is the copy that the dialect's own tool has left.
		predecessor Object
		marks       Map
	}{
		{
			source:       Secret("src/native", one),
			selectionKey: to, selectionFormat: "%s",
		},
		{
			source:       Secret("src/replikator", one, replikator+"enabled", "true"),
			selectionKey: replikator + "replicate-to", selectionFormat: "%s",
			predecessor: Secret("adopted/replikator", one).Labelled("app.kubernetes.io/managed-by", "replikator"),
			marks:       Map{"dialect": "replikator"},
		},
		{
			source:       Secret("src/mittwald", one),
			selectionKey: mittwald + "replicate-to", selectionFormat: "%s",
			predecessor: Secret("adopted/mittwald", one, mittwaldLeftovers("k")...),
			marks:       Map{"dialect": "mittwald", "merged-keys": "k"},
		},
		{
			source:       Secret("src/reflector", one, reflector+"reflection-allowed", "true", reflector+"reflection-auto-enabled", "true"),
			selectionKey: reflector + "reflection-auto-namespaces", selectionFormat: "%s",
			predecessor: Secret("adopted/reflector", one, reflector+"reflects", "src/reflector", reflector+"auto-reflects", "True", reflector+"reflected-version", "1"),
			marks:       Map{"dialect": "reflector"},
		},
		{
			source:       ConfigMap("src/kubed", one),
			selectionKey: kubed + "sync", selectionFormat: "kubernetes.io/metadata.name in (%s)",
			predecessor: ConfigMap("adopted/kubed", one, kubed+"origin", `{"namespace":"src","name":"kubed"}`).
				Labelled(kubed+"origin.name", "kubed", kubed+"origin.namespace", "src", kubed+"origin.cluster", "unicorn"),
			marks: Map{"dialect": "kubed"},
		},
	} {
		source := test.source.Annotated(test.selectionKey, fmt.Sprintf(test.selectionFormat, "adopted,created,dropped"))
		var remaining []Object
		expectUpdatedInPlace := func(data Map) {
			for _, replica := range remaining {
				Equal(e.T, "UID of "+replica.String(), e.ExpectData(replica, data).UID, replica.UID)
			}
		}
		cases = append(cases, upgradeCase{
			beforeUpgrade: func() {
				if test.predecessor.Name != "" {
					e.Create(test.predecessor)
					remaining = append(remaining, e.Get(test.predecessor))
				}
				e.Create(source)
				e.expectMarkedCopy(source, "adopted", test.marks)
				e.expectMarkedCopy(source, "dropped", test.marks)
				remaining = append(remaining, e.expectMarkedCopy(source, "created", test.marks))
				expectUpdatedInPlace(one)
			},
			afterUpgrade: func() {
				e.Annotate(source, test.selectionKey, fmt.Sprintf(test.selectionFormat, "adopted,created"))
				e.ExpectAbsent(source.In("dropped"))
				e.SetData(source, two)
				expectUpdatedInPlace(two)
			},
			afterRollback: func() {
				e.SetData(source, three)
				expectUpdatedInPlace(three)
			},
		})
	}
	return cases
}

// retentionCase has copies with Keep and with a delay. Where the source is gone, only the marks save the copy.
func retentionCase(e *env) upgradeCase {
	var sources, orphans []Object
	rotate := func(data Map) {
		for _, source := range sources {
			e.SetData(source, data)
			e.ExpectData(source.In("app"), data)
		}
		for _, orphan := range orphans {
			e.ExpectUnchanged(orphan)
		}
	}
	return upgradeCase{
		beforeUpgrade: func() {
			for name, value := range (Map{"deletion-policy": "Keep", "deletion-delay": "1h0m0s"}) {
				staying := Secret("src/"+name, one, to, "app", "keyferry.io/"+name, value)
				leaving := Secret("src/gone-"+name, one, to, "app", "keyferry.io/"+name, value)
				e.Create(staying, leaving)
				e.expectMarkedCopy(staying, "app", Map{name: value})
				sources = append(sources, staying)
				orphans = append(orphans, e.expectMarkedCopy(leaving, "app", Map{name: value}))
				e.Delete(leaving)
			}
		},
		afterUpgrade:  func() { rotate(two) },
		afterRollback: func() { rotate(three) },
	}
}

// newAnnotationsCase has what the first release does not know. That one must freeze those targets, and delete none.
func newAnnotationsCase(e *env) upgradeCase {
	var targets []Object
	return upgradeCase{
		afterUpgrade: func() {
			e.Create(Named("Namespace", "granting").Annotated("keyferry.io/grant-pull", "operators=app"))
			pair, ca := Map{"tls.crt": canary, "tls.key": canary}, certtest.NewCA().PEM
			pulled := Secret("app/granted", nil, pullFrom, "granting/operators", to, ".", "keyferry.io/replicate-as", "typed", "keyferry.io/replicate-type", "kubernetes.io/tls")
			injected, delayed := ConfigMap("app/injected-only", nil, injectFrom, "src/inject-only"), Secret("src/reissued", one, to, "app", "keyferry.io/missing-source-delay", "1h")
			e.Create(Secret("granting/operators", pair), pulled, Secret("src/inject-only", Map{"ca.crt": ca}, "keyferry.io/allow-inject", "app"), injected, delayed)
			targets = []Object{
				e.ExpectData(Named("Secret", "app/typed"), pair), e.ExpectData(pulled, pair), e.ExpectData(injected, Map{"ca.crt": ca}),
				e.expectMarkedCopy(delayed, "app", Map{"missing-source-delay": "1h0m0s"}),
			}
		},
		afterRollback: func() {
			for _, target := range targets {
				e.ExpectUnchanged(target)
			}
		},
	}
}

// copiedMetadataCase has labels and annotations that must leave the copy when they leave the source.
func copiedMetadataCase(e *env) upgradeCase {
	source := ConfigMap("src/metadata", one, to, "app", "keyferry.io/copy-labels", "*", "keyferry.io/copy-annotations", "first,second").
		Annotated("first", "1", "second", "2").Labelled("first", "1", "second", "2")
	replica := source.In("app")
	expectKeys := func(want ...string) {
		e.Expect(func() error {
			found := e.Get(replica)
			// keyferry's own keys are those with a prefix.
			isPrefixed := func(key string) bool { return strings.Contains(key, "/") }
			labels := slices.DeleteFunc(slices.Sorted(maps.Keys(found.Labels)), isPrefixed)
			annotations := slices.DeleteFunc(slices.Sorted(maps.Keys(found.Annotations)), isPrefixed)
			return Differ("label and annotation keys of "+replica.String(), [][]string{labels, annotations}, [][]string{want, want})
		})
	}
	removeFromSource := func(key string) {
		e.Edit(source, func(o *Object) {
			delete(o.Labels, key)
			delete(o.Annotations, key)
		})
	}
	return upgradeCase{
		beforeUpgrade: func() {
			e.Create(source)
			e.expectMarkedCopy(source, "app", Map{"labels": "first,second", "annotations": "first,second"})
			e.Edit(replica, func(o *Object) { *o = o.Labelled("own", "stays").Annotated("own", "stays") })
			expectKeys("first", "own", "second")
		},
		afterUpgrade: func() {
			removeFromSource("first")
			expectKeys("own", "second")
		},
		afterRollback: func() {
			removeFromSource("second")
			expectKeys("own")
		},
	}
}

// keyRemovalCase takes a key from the source after the upgrade, and another after the rollback.
// The source starts with the keys first, k and second. The target must keep the data in own.
func keyRemovalCase(e *env, source, target Object, own Map, expectMarks func()) upgradeCase {
	expectTarget := func(data Map) {
		want := maps.Clone(data)
		maps.Copy(want, own)
		e.ExpectData(target, want)
	}
	rotate := func(data Map) {
		e.SetData(source, data)
		expectTarget(data)
	}
	return upgradeCase{
		beforeUpgrade: func() {
			data := Map{"first": "1", "k": one["k"], "second": "2"}
			// The source must be the older one to adopt the target, and must not push before that exists.
			plain := source.Holding(data)
			plain.Annotations = nil
			e.Create(plain, target.Holding(own))
			e.Edit(source, func(o *Object) { o.Annotations = source.Annotations })
			expectTarget(data)
			expectMarks()
		},
		afterUpgrade:  func() { rotate(Map{"k": two["k"], "second": "2"}) },
		afterRollback: func() { rotate(three) },
	}
}

// pullCases has a pull target in each dialect. Those that merge have a key of their own.
func pullCases(e *env) []upgradeCase {
	own, mergedMarks := Map{"own": "stays"}, Map{"pulled-keys": "first,k,second"}
	var cases []upgradeCase
	for _, test := range []struct {
		source, target Object
		own, marks     Map
	}{
		{
			source: Secret("src/pull-native", nil, allowPull, "app"),
			target: Secret("app/pull-native", nil, pullFrom, "src/pull-native"),
			own:    own, marks: mergedMarks,
		},
		{
			source: Secret("src/pull-mittwald", nil, mittwald+"replication-allowed", "true", mittwald+"replication-allowed-namespaces", "app"),
			target: Secret("app/pull-mittwald", nil, mittwald+"replicate-from", "src/pull-mittwald"),
			own:    own, marks: mergedMarks,
		},
		{
			source: ConfigMap("src/pull-reflector", nil, reflector+"reflection-allowed", "true"),
			target: ConfigMap("app/pull-reflector", nil, reflector+"reflects", "src/pull-reflector"),
		},
		{
			source: Secret("src/pull-crossplane", nil, "to.propagate.crossplane.io/app", "app/pull-crossplane"),
			target: Secret("app/pull-crossplane", nil, "from.propagate.crossplane.io/namespace", "src", "from.propagate.crossplane.io/name", "pull-crossplane"),
		},
	} {
		cases = append(cases, keyRemovalCase(e, test.source, test.target, test.own, func() {
			Equal(e.T, "marks of "+test.target.String(), marksIn(e.Get(test.target).Annotations), test.marks)
		}))
	}
	return cases
}

// mergedCopyCase has a copy that was adopted from mittwald's replicator with a key of its own.
func mergedCopyCase(e *env) upgradeCase {
	source := Secret("src/merged", nil, mittwald+"replicate-to", "app")
	predecessor := Secret("app/merged", nil, mittwaldLeftovers("k")...)
	return keyRemovalCase(e, source, predecessor, Map{"own": "stays"}, func() {
		e.expectMarkedCopy(source, "app", Map{"dialect": "mittwald", "merged-keys": "first,k,second"})
	})
}

// routeCase has a Route with every field filled. keyferry clears a field only if the mark lists it.
func routeCase(e *env) upgradeCase {
	const destinationCAFrom = "keyferry.io/destination-ca-from"
	secret := Secret("app/route-tls", nil)
	var route Object
	rotate := func() {
		secret.Data = certtest.NewCA().TLSData()
		e.SetData(secret, secret.Data)
		e.ExpectRoute(route, routeFields(secret.Data))
	}
	return upgradeCase{
		beforeUpgrade: func() {
			root := certtest.NewCA()
			leaf := root.Issue(certtest.Spec{})
			secret.Data = Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM, "ca.crt": root.PEM}
			e.Create(secret)
			route = e.Route("app/web", Map{"termination": "reencrypt"}, tlsFrom, secret.Name, destinationCAFrom, secret.Name)
			e.ExpectRoute(route, Map{"certificate": leaf.PEM, "key": leaf.KeyPEM, "caCertificate": root.PEM, "destinationCACertificate": root.PEM})

			var annotations Map
			text := e.kubectl("get", "route", route.Name, "--namespace="+route.Namespace, "--output=jsonpath={.metadata.annotations}")
			e.Must(json.Unmarshal([]byte(text), &annotations))
			filled := fmt.Sprintf("caCertificate=%[1]x,certificate=%[2]x,destinationCACertificate=%[1]x", root.X509.SerialNumber, leaf.X509.SerialNumber)
			Equal(e.T, "marks of "+route.String(), marksIn(annotations), Map{"filled": filled})
		},
		afterUpgrade: func() {
			e.PatchRoute(route, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, destinationCAFrom))
			e.ExpectRoute(route, routeFields(secret.Data))
			rotate()
		},
		afterRollback: rotate,
	}
}

// injectionCase has injected bundles. They have no marks, but one holds a CA that was rotated out.
func injectionCase(e *env) upgradeCase {
	serviceCA := Secret("cert-manager/service-ca-root", nil, allowPull, "app")
	plain := []Object{
		ConfigMap("app/service-ca", nil, "keyferry.io/inject-ca", "true"),
		ConfigMap("app/syn", nil).Labelled("service.syn.tools/inject-ca-bundle", "true"),
		ConfigMap("app/listed", nil, injectFrom, serviceCA.Path()+"#tls.crt"),
	}
	overlapping := ConfigMap("app/overlapping", nil, "keyferry.io/inject-ca", "true", "keyferry.io/ca-overlap", "true")
	var allRoots string
	rotate := func() {
		root := certtest.NewCA()
		allRoots = root.PEM + allRoots
		e.Must(serviceCA.Holding(Map{"tls.crt": root.PEM}).Put(e.T.Context(), e.Client))
		for _, bundle := range plain {
			e.ExpectData(bundle, Map{"ca.crt": root.PEM})
		}
		e.ExpectData(overlapping, Map{"ca.crt": allRoots})
	}
	return upgradeCase{
		beforeUpgrade: func() {
			e.Create(plain...)
			e.Create(overlapping)
			rotate()
			rotate()
		},
		afterUpgrade:  rotate,
		afterRollback: rotate,
	}
}

// kongCase has certificates and a CA certificate in Kong. keyferry changes an entity only if it has the tag.
func kongCase(e *env, kong *kongtest.Server) upgradeCase {
	const caID = "0a0a0a0a-1111-2222-3333-444444444444"
	served := Secret("app/kong-served", nil, "keyferry.io/kong-snis", "served.example.com")
	dropped := Secret("app/kong-dropped", certtest.NewCA().TLSData(), "keyferry.io/kong-snis", "dropped.example.com")
	ca := Secret("app/kong-ca", nil).Labelled("konghq.com/ca-cert", "true")
	expectEntity := func(collection, id string, secret Object, certificate string) {
		e.Expect(func() error {
			return Differ("certificate of "+secret.String(), strings.TrimSpace(kong.Entities(collection)[id].Cert), strings.TrimSpace(certificate))
		})
		tags := slices.Sorted(slices.Values(kong.Entities(collection)[id].Tags))
		Equal(e.T, "tags of "+secret.String(), tags, []string{"k8s-name:" + secret.Name, "k8s-namespace:app", "upgrade"})
	}
	rotate := func() {
		data := certtest.NewCA().TLSData()
		e.Must(served.Holding(data).Put(e.T.Context(), e.Client))
		e.Must(ca.Holding(Map{"id": caID, "cert": data["ca.crt"]}).Put(e.T.Context(), e.Client))
		expectEntity(kongtest.Certificates, string(e.Get(served).UID), served, data["tls.crt"])
		expectEntity(kongtest.Authorities, caID, ca, data["ca.crt"])
	}
	return upgradeCase{
		beforeUpgrade: func() {
			e.Create(dropped)
			expectEntity(kongtest.Certificates, string(e.Get(dropped).UID), dropped, dropped.Data["tls.crt"])
			rotate()
		},
		afterUpgrade: func() {
			id := string(e.Get(dropped).UID)
			e.Delete(dropped)
			e.Expect(func() error {
				return Differ("entity of "+dropped.String(), kong.Entities(kongtest.Certificates)[id], kongtest.Entity{})
			})
			rotate()
		},
		afterRollback: rotate,
	}
}

func TestUpgradeKeepsWhatWasBuiltThroughARollback(t *testing.T) {
	e := newIssuingEnv(t, cluster.Options{})
	e.Namespaces("team-a")
	e.start(issuingArgs...)
	e.Service("default/web", servingCert, "tls")
	source := Secret("default/s", nil, generate, "k", templateKey, "url: x://$(self.k|url)@y", to, "team-a", rolloutOrder, "team-a")
	e.Create(source)
	written := []Object{e.ExpectNew(source.In("team-a"), "url"), e.Get(source), e.ExpectNew(Named("Secret", "default/tls"), "tls.key"), e.Get(serviceCA)}
	e.stop()

	for _, binary := range releasedBinaries(t) {
		e.daemon = e.startAs(e.Keyferry.WithBinary(binary))
		e.settle()
		e.stop()
	}
	e.start(issuingArgs...)
	e.settle()
	for _, o := range written {
		e.ExpectUnchanged(o)
	}
}
