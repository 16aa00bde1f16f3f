//go:build e2e && helm

package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

const (
	chart       = "manifests/chart"
	inNamespace = "--namespace=" + cluster.Namespace
)

// valuesFile returns the argument that gives Helm these values.
func (e *env) valuesFile(values string) string {
	e.T.Helper()
	file := filepath.Join(e.T.TempDir(), "values.yaml")
	e.Must(os.WriteFile(file, []byte(values), 0o600))
	return "--values=" + file
}

// objectsIn returns the objects of a YAML stream by kind, namespace and name, less the labels that only Helm sets.
func (e *env) objectsIn(stream string) map[string]*unstructured.Unstructured {
	e.T.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		e.Must(err)
		for _, label := range []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart"} {
			unstructured.RemoveNestedField(o.Object, "metadata", "labels", label)
		}
		if o.GetKind() != "" {
			objects[fmt.Sprint(o.GetKind(), " ", o.GetNamespace(), "/", o.GetName())] = o
		}
	}
}

// runRelease starts the daemon as the release's pod would: with its arguments and its ServiceAccount. The pod must pass admission.
func (e *env) runRelease(namespace string) {
	e.T.Helper()
	if e.daemon != nil {
		e.stop()
	}
	deployments, err := e.Client.AppsV1().Deployments(namespace).List(e.T.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=keyferry"})
	e.Must(err)
	Equal(e.T, "Deployments", len(deployments.Items), 1)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "keyferry"}, Spec: deployments.Items[0].Spec.Template.Spec}
	e.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	_, err = e.Client.CoreV1().Pods(namespace).Create(e.T.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	e.Must(err)
	access, err := e.ServiceAccount(e.T.Context(), namespace, pod.Spec.ServiceAccountName)
	e.Must(err)
	e.daemon = e.startExactly(access.WithFlags(), pod.Spec.Containers[0].Args...)
}

func (e *env) keyferryMay(verb, resource, namespace string) bool {
	_, err := e.Kubectl(e.T.Context(), "auth", "can-i", verb, resource, "--namespace="+namespace, "--as=system:serviceaccount:keyferry-system:keyferry")
	return err == nil
}

func TestHelmRendersTheManifests(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	render := func(values string) map[string]*unstructured.Unstructured {
		return e.objectsIn(e.helm("template", "keyferry", chart, inNamespace, e.valuesFile(values)))
	}
	plain := e.objectsIn(e.kubectl("kustomize", "manifests"))
	// Helm creates the namespace itself.
	delete(plain, "Namespace /"+cluster.Namespace)
	Equal(t, "the default rendering", render("sourceNamespaces: []"), plain)

	for component, values := range (Map{
		"kong":           "kong: {adminURL: 'http://kong', tag: t}",
		"cabundle":       "queues: {cabundle: true}",
		"restart":        "queues: {restart: true}",
		"servingcert":    "queues: {servingcert: true}",
		"clusters":       "queues: {clusters: true}",
		"hub":            "hub: {kubeconfigSecret: hub}",
		"serviceaccount": "attachPullSecrets: [platform/registry]",
		"monitoring":     "{serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}",
	}) {
		added := render(values)
		maps.DeleteFunc(added, func(name string, _ *unstructured.Unstructured) bool { return plain[name] != nil })
		Equal(t, "what these values add: "+values, added, e.objectsIn(e.kubectl("kustomize", "manifests/"+component)))
	}

	for values, want := range (Map{
		"dialects: [reflector]": `[]`, "dialects: [all, openshift]": `["cert-utils","openshift","syn"]`, "extraArgs: [--dialects, 'syn,openshift']": `["openshift","syn"]`,
	}) {
		variables, _, _ := unstructured.NestedSlice(render(values)["ValidatingAdmissionPolicy /keyferry"].Object, "spec", "variables")
		Equal(t, "the policy's dialects with "+values, variables[0].(map[string]any)["expression"], any(want))
	}
	Lacks(t, e.helm("template", "keyferry", chart, "--kube-version=1.29.0"), "ValidatingAdmissionPolicy")
	labelled := render("{serviceMonitor: {enabled: true, labels: {release: stack}}, prometheusRule: {enabled: true, labels: {release: stack}}}")
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule"} {
		Equal(t, "label of the "+kind, labelled[kind+" keyferry-system/keyferry"].GetLabels()["release"], "stack")
	}
}

func TestHelmRefusesWrongValuesByName(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	for values, says := range (Map{
		"sourceNamespace: [platform]":                 "sourceNamespace",
		"sourceNamespaces: null":                      "sourceNamespaces must name the namespaces that may push",
		"namespaces: a,b":                             "namespaces",
		"namespaces: [team-*]":                        "namespaces",
		"dialects: [reflektor]":                       "dialects",
		"servingCert: {lifetime: 90d}":                "lifetime",
		"deletionDelay: 30":                           "deletionDelay needs a unit, such as 30s",
		"image: {name: keyferry}":                     "name",
		"kong: {adminURL: 'http://kong'}":             "needs kong.tag",
		"kong: {tokenSecret: token}":                  "need kong.adminURL",
		"serviceAccount: {create: false}":             "serviceAccount.name must be set",
		"{namespaces: [a], queues: {cabundle: true}}": "cannot be combined with namespaces",
		"queues: {replication: false, propagation: false, injection: false, routecert: false}": "every queue is off",
	}) {
		_, err := e.Helm(t.Context(), "template", "keyferry", chart, e.valuesFile("sourceNamespaces: [a]"), e.valuesFile(values))
		_, message, _ := strings.Cut(fmt.Sprint(err), "Error:")
		Contains(t, message, says)
	}
	e.helm("lint", "--strict", chart)
}

// The API server has the last word on each rendering.
func TestHelmTakesValuesAsOtherChartsDo(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	e.Namespaces(cluster.Namespace)
	for _, test := range []struct{ values, becomes string }{
		{"--set=image.tag=20261229", "keyferry:20261229\n"},
		{e.valuesFile("image: {tag: 20261229}"), "keyferry:20261229\n"},
		{e.valuesFile("image: {tag: 1.2, digest: null, pullPolicy: null}"), "keyferry:1.2\n"},
		{"--set=image.tag=0123456", "keyferry:0123456\n"},
		{`--set=podAnnotations.prometheus\.io/scrape=true`, `prometheus.io/scrape: "true"`},
		{e.valuesFile("podAnnotations: {port: 8080, gone: null}"), `port: "8080"`},
		{"--set=podLabels.istio=false", `istio: "false"`},
		{e.valuesFile("commonLabels: {cost-center: 10000000}"), `cost-center: "10000000"`},
		{"--set=serviceAccount.annotations.account=123456789012", `account: "123456789012"`},
		{"--set=nodeSelector.infra=true", `infra: "true"`},
		{"--set=dashboard.enabled=true,dashboard.labels.grafana_dashboard=1", `grafana_dashboard: "1"`},
		{"--set=imagePullSecrets={registry}", "- name: registry\n"},
		{"--set=imagePullSecrets[0].name=registry", "- name: registry\n"},
		{"--set=extraEnv[0].name=GOGC,extraEnv[0].value=50", `value: "50"`},
		{"--set-string=replicaCount=3", "replicas: 3\n"},
		{"--set-string=maxDeletes=0,workers=4,logLevel=2,kubeAPIQPS=2.5,revisionHistoryLimit=1", "--max-deletes=0\n"},
		{"--set=deletionDelay=0", "--deletion-delay=0\n"},
		{"--set=kong.adminURL=http://kong,kong.tag=7", "--kong-tag=7\n"},
		{"--set=kong.adminURL=,kong.tag=,logFormat=,deletionDelay=,workers=,serviceCA.secret=", "- --leader-elect\n        - --max-deletes=10\n        - --source-namespaces=*\n        env:"},
		{e.valuesFile("{nameOverride: null, priorityClassName: ~, serviceAccount: {name: null}}"), "serviceAccountName: keyferry\n"},
		{e.valuesFile(`extraObjects: ["{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-more'}}"]`), "name: keyferry-more\n"},
		// The API server's address can be a name, so DNS is allowed without Kong too.
		{"--set=networkPolicy.enabled=true", "port: 53\n"},
	} {
		t.Log(test.values)
		rendered := e.helm("template", "keyferry", chart, inNamespace, test.values)
		Contains(t, e.pipe(rendered, "create", "--dry-run=server", "--output=yaml", "-f", "-"), test.becomes)
	}
	Contains(t, e.helm("install", "keyferry", chart, inNamespace, e.valuesFile("image: {tag: 1.20}")), "image.tag is the number 1.2,")
}

func TestHelmInstallsUpgradesRollsBackAndUninstalls(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	e.Namespaces("platform", "team-a", "team-b")
	source := Secret("platform/s", one, to, "team-*")
	e.Create(source)

	notes := e.helm("install", "keyferry", chart, inNamespace, "--create-namespace")
	Contains(t, notes, "WARNING: Every namespace may push", "The image is a placeholder")
	e.runRelease(cluster.Namespace)
	replica := e.ExpectData(source.In("team-b"), one)

	t.Log("An upgrade without sourceNamespaces stops before it changes anything.")
	_, err := e.Helm(t.Context(), "upgrade", "keyferry", chart, inNamespace, "--reset-values")
	Contains(t, fmt.Sprint(err), "sourceNamespaces must name")
	Contains(t, e.helm("list", inNamespace, "--output=json"), `"revision":"1"`)

	t.Log("An upgrade to Roles alone takes the ClusterRole away, and leaves the copy outside the list.")
	notes = e.helm("upgrade", "keyferry", chart, inNamespace, e.valuesFile(e.exampleUnder("install.md", "With Roles alone")))
	Lacks(t, notes, "may push")
	Contains(t, notes, "The admission policy is left out, since the release has Roles alone")
	Lacks(t, e.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies", "--output=name"), "keyferry")
	e.runRelease(cluster.Namespace)
	e.SetData(source, two)
	e.ExpectData(source.In("team-a"), two)
	e.ExpectUnchanged(replica)
	Equal(t, "status with the Deployment's flags", e.status(e.Admin, 0), "Total: 1 in-sync\n")

	t.Log("A rollback brings it back.")
	e.helm("rollback", "keyferry", inNamespace)
	e.runRelease(cluster.Namespace)
	replica = e.ExpectData(replica, two)

	e.helm("uninstall", "keyferry", inNamespace)
	Equal(t, "what is left", e.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings,deployments,services,serviceaccounts,pdb",
		"--all-namespaces", "--selector=app.kubernetes.io/name=keyferry", "--output=name"), "")
	e.ExpectUnchanged(replica)
}

// Each queue does its job with only the rights that it gets alone, in the whole cluster and with Roles.
func TestHelmGivesEachQueueItsRights(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	e.installRoutes()
	e.Must(e.InstallGateways(t.Context()))
	kong := kongtest.New()
	server := httptest.NewServer(kong)
	t.Cleanup(server.Close)

	for _, test := range []struct {
		values string
		// lacks is a right that only other queues need.
		lacks string
		works func(s *scene, source Object)
	}{
		{"--set=queues.replication=true", "patch routes.route.openshift.io", func(s *scene, source Object) {
			s.Annotate(source, to, s.a)
			s.ExpectData(source.In(s.a), source.Data)
			s.Delete(source)
			s.ExpectAbsent(source.In(s.a))
		}},
		{"--set=queues.propagation=true", "create configmaps", func(s *scene, source Object) {
			s.Create(Secret(s.a+"/target", nil, pullFrom, source.Path()))
			s.ExpectData(Named("Secret", s.a+"/target"), source.Data)
			s.ExpectEvent(source, "PropagatedDataTo")
		}},
		{"--set=queues.injection=true", "delete configmaps", func(s *scene, source Object) {
			s.Create(ConfigMap(s.a+"/trust", nil, injectFrom, source.Path()))
			s.ExpectData(Named("ConfigMap", s.a+"/trust"), Map{"ca.crt": source.Data["ca.crt"]})
		}},
		{"--set=queues.routecert=true", "list configmaps", func(s *scene, source Object) {
			s.ExpectRoute(s.Route(s.src+"/web", edge, tlsFrom, source.Name), routeFields(source.Data))
		}},
		{"--set=kong.tag=t,kong.adminURL=" + server.URL, "update secrets", func(s *scene, source Object) {
			host := s.src + ".example.com"
			s.Ingress(s.src+"/web", "kong", source.Name, host)
			s.Expect(func() error { return Differ("certificate", kong.Served()[host], source.Data["tls.crt"]) })
		}},
		{"--set=attachPullSecrets={src/registry},attachTo={app}", "list configmaps", func(s *scene, _ Object) {
			s.kubectl("create", "serviceaccount", "app", "--namespace="+s.src)
			s.Create(RegistrySecret(s.src + "/registry"))
			s.ExpectPullSecrets(Named("ServiceAccount", s.src+"/app"), "registry")
		}},
		{"--set=queues.restart=true,restartDelay=0s,maxRestarts=1", "update secrets", func(s *scene, source Object) {
			w := Named("Deployment", s.src+"/web").Annotated(restartOnChange, "true")
			s.deploy(w, source)
			s.kubectl("wait", "deployment/web", "--namespace="+s.src, `--for=jsonpath={.metadata.annotations.state\.keyferry\.io/used-data}`, "--timeout="+patience.String())
			s.SetData(source, two)
			s.ExpectEvent(w, "Restarted")
		}},
		{"--set=serviceCA.create=true,servingCert.lifetime=2160h,clusterDomain=example.org", "delete secrets", func(s *scene, _ Object) {
			s.Service(s.src+"/web", servingCert, "tls")
			issued := s.ExpectNew(Named("Secret", s.src+"/tls"), "tls.crt")
			s.Must(certtest.Connect(s.T.Context(), issued.Data, s.Get(serviceCA).Data["tls.crt"], "web."+s.src+".svc.example.org"))
			s.command(s.Admin, 0, "rotate-ca", "--yes")
			s.ExpectNew(issued, "tls.key")
		}},
		{"--set=queues.cabundle=true", "update secrets", func(s *scene, source Object) {
			webhooks := s.CreateWith(Named(validating, s.src).Annotated(injectFrom, source.Path()), neverCalled)
			s.ExpectCABundles(webhooks, source.Data["ca.crt"])
		}},
	} {
		for _, withRoles := range []bool{false, true} {
			if withRoles && strings.Contains(test.values, "cabundle") {
				continue
			}
			s := e.scene(t)
			args := []string{"upgrade", "--install", "keyferry", chart, inNamespace, "--create-namespace", "--set=deletionDelay=0s",
				e.valuesFile("queues: {replication: false, propagation: false, injection: false, routecert: false}"), strings.ReplaceAll(test.values, "src/", s.src+"/")}
			if withRoles {
				args = append(args, fmt.Sprintf("--set=namespaces={%s,%s}", s.src, s.a))
			}
			t.Log(test.values, "with Roles:", withRoles)
			s.helm(args...)
			s.runRelease(cluster.Namespace)
			source := Secret(s.src+"/source", certtest.NewCA().TLSData(), allowPull, "*", allowInject, "/*")
			s.Create(source)
			test.works(s, source)
			s.stop()
			verb, resource, _ := strings.Cut(test.lacks, " ")
			Equal(t, "whether keyferry may "+test.lacks, s.keyferryMay(verb, resource, s.src), false)
			Equal(t, "whether it may read elsewhere", s.keyferryMay("list", "secrets", s.b), !withRoles)
		}
	}
}

func TestHelmRunsItAsASubchartWithEveryValue(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	e.Namespaces("tools", "platform", "team-a")
	e.kubectl("apply", "-f", "e2e/testdata/monitoring-crds.yaml")
	e.kubectl("wait", "--for=condition=Established", "-f", "e2e/testdata/monitoring-crds.yaml")
	parent := t.TempDir()
	e.Must(os.CopyFS(parent, os.DirFS("e2e/testdata/parent-chart")))
	e.Must(os.CopyFS(filepath.Join(parent, "charts", "keyferry"), os.DirFS(chart)))

	e.helm("install", "stack", parent, "--namespace=tools")
	e.runRelease("tools")
	source := Secret("platform/s", one, "kubed.appscode.com/sync", "")
	e.Create(source)
	e.ExpectData(source.In("kube-system"), one)
	Contains(t, e.kubectl("get", "deployment/stack-keyferry", "--namespace=tools", "--output=yaml"),
		"--max-deletes=10000000", "--protected-namespaces=\n", "image: registry.example.com/keyferry@sha256:", "priorityClassName: system-cluster-critical")
	Contains(t, e.kubectl("get", "networkpolicy/stack-keyferry", "--namespace=tools", "--output=yaml"), "port: 443", "port: 6443", "port: metrics")
	e.kubectl("get", "configmap/stack-extra", "configmap/stack-keyferry-dashboard", "servicemonitor/stack-keyferry", "--namespace=tools")

	t.Log("Kong's token and CA are where its flags look for them.")
	Contains(t, e.helm("template", chart, e.valuesFile("{networkPolicy: {enabled: true}, kong: {adminURL: 'https://kong:8444/a', tag: t, tokenSecret: s, caConfigMap: c}}")),
		"--kong-admin-token-file=/etc/keyferry/kong-token/token", "mountPath: /etc/keyferry/kong-token\n", "secretName: s",
		"--kong-admin-ca-file=/etc/keyferry/kong-ca/ca.crt", "mountPath: /etc/keyferry/kong-ca\n", "port: 8444", "port: 53,")
}
