//go:build e2e && node

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// node is one test's view of a cluster with a real kubelet, on which the chart is installed. The test has two namespaces there.
type node struct {
	*User
	kubeconfig, busybox string
	// src holds the source, and team the pods.
	src, team string
}

const nodeNamespacePrefix = "keyferry-test-"

// newNode takes only a kubeconfig that it is given by name, since it installs keyferry there.
func newNode(t *testing.T, name string) *node {
	t.Helper()
	t.Parallel()
	n := &node{kubeconfig: os.Getenv("NODE_KUBECONFIG"), busybox: os.Getenv("NODE_BUSYBOX"), src: nodeNamespacePrefix + name + "-src", team: nodeNamespacePrefix + name}
	if n.kubeconfig == "" || n.busybox == "" || os.Getenv("NODE_IMAGE") == "" {
		t.Fatal("use make test-node; with NODE_KUBECONFIG, also set NODE_IMAGE and NODE_BUSYBOX to images that the cluster can run")
	}
	config, err := clientcmd.BuildConfigFromFlags("", n.kubeconfig)
	Equal(t, "error in NODE_KUBECONFIG", err, nil)
	config.QPS = -1
	n.User = &User{T: t, Client: kubernetes.NewForConfigOrDie(config), Await: await}
	n.Must(installChart())
	n.addNamespaces(n.src, n.team)
	return n
}

// ownHub makes the cluster a spoke of itself, so that the one pod runs as a hub and as a spoke. The kubeconfig names its token by tokenFile.
const ownHub = `
for name in keyferry-system keyferry-hub; do kubectl create namespace $name --dry-run=client -o yaml | kubectl apply -f -; done
bin/keyferry cluster manifest keyferry-test-cluster --accept-from=keyferry-test-spoke-src | kubectl apply -f -
kubectl -n keyferry-system create secret generic hub --dry-run=client -o yaml \
  --from-literal=token="$(kubectl -n keyferry-test-cluster create token keyferry-cluster)" --from-literal=kubeconfig="
clusters: [{name: hub, cluster: {server: 'https://$(kubectl -n default get service kubernetes -o jsonpath='{.spec.clusterIP}:{.spec.ports[0].port}')',
  certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}}]
users: [{name: spoke, user: {tokenFile: token}}]
contexts: [{name: hub, context: {cluster: hub, user: spoke, namespace: keyferry-test-cluster}}]
current-context: hub" | kubectl apply -f -`

var installChart = sync.OnceValue(func() error {
	script := exec.CommandContext(context.Background(), "sh", "-ec", ownHub)
	script.Env = append(os.Environ(), "KUBECONFIG="+os.Getenv("NODE_KUBECONFIG"))
	if output, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("make the cluster its own hub: %w: %s", err, output)
	}
	image := os.Getenv("NODE_IMAGE")
	colon := strings.LastIndex(image, ":")
	output, err := exec.CommandContext(context.Background(), os.Getenv("HELM"), "upgrade", "--install", "keyferry", "manifests/chart",
		"--kubeconfig="+os.Getenv("NODE_KUBECONFIG"), "--namespace="+cluster.Namespace, "--wait", "--timeout=3m",
		"--set-string=image.repository="+image[:max(colon, 0)], "--set-string=image.tag="+image[colon+1:],
		"--set=sourceNamespaces={"+nodeNamespacePrefix+"*}", "--set=queues.restart=true", "--set=restartDelay=2s",
		"--set=queues.clusters=true", "--set=hub.kubeconfigSecret=hub").CombinedOutput()
	if err != nil {
		return fmt.Errorf("helm: %w: %s", err, output)
	}
	return nil
})

func (n *node) addNamespaces(names ...string) {
	n.T.Helper()
	n.Namespaces(names...)
	for _, name := range names {
		n.T.Cleanup(func() {
			n.Must(n.Client.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
		})
		n.Expect(func() error {
			_, err := n.Client.CoreV1().ServiceAccounts(name).Get(n.T.Context(), "default", metav1.GetOptions{})
			return err
		})
	}
}

// shell runs a command line as an operator would paste it.
func (n *node) shell(line, input string) string {
	n.T.Helper()
	cmd := exec.CommandContext(n.T.Context(), "sh", "-ec", line)
	cmd.Env, cmd.Stdin = append(os.Environ(), "KUBECONFIG="+n.kubeconfig), strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	Equal(n.T, "error of "+line+", after "+string(output), err, nil)
	return string(output)
}

func (n *node) apply(namespace string, documents ...string) {
	n.T.Helper()
	n.shell("kubectl apply -f - -n "+namespace, strings.Join(documents, "\n---\n"))
}

// keyferry runs a command on the test's source, and returns its output and exit code.
func (n *node) keyferry(command string, args ...string) (output string, exitCode int) {
	n.T.Helper()
	cmd := exec.CommandContext(n.T.Context(), "bin/keyferry", append([]string{command, "secret/" + n.team, "--namespace=" + n.src, "--kubeconfig=" + n.kubeconfig}, args...)...)
	stdout, err := cmd.Output()
	if failure, hasExited := errors.AsType[*exec.ExitError](err); hasExited && failure.ExitCode() != 1 {
		n.T.Fatalf("keyferry %s: %s", command, failure.Stderr)
	}
	expectNoValues(n.T, string(stdout))
	return string(stdout), cmd.ProcessState.ExitCode()
}

// source has a name of its own, so that no other test's Secret is its namesake.
func (n *node) source(annotations ...string) Object {
	return Secret(n.src+"/"+n.team, n.value("one"), to, n.team).Annotated(annotations...)
}

func (n *node) value(name string) Map {
	return Map{"k": canary + "-" + n.team + "-" + name}
}

// The ways in which a container reads the Secret, which podSpec puts in for SECRET.
const (
	fromEnv     = "envFrom: [{secretRef: {name: SECRET}}]"
	fromVolume  = "volumeMounts: [{name: v, mountPath: /s}]"
	fromSubPath = "volumeMounts: [{name: v, mountPath: /s/k, subPath: k}]"
)

// container reads the value once, as most programs do, and prints it. On a value that ends in "late", it crashes after a while.
func (n *node) container(reads string) string {
	const script = `v=${k:-$(cat /s/k)}; echo $v; trap exit TERM; case $v in *late) sleep 8; exit 1;; esac; sleep 9999 & wait`
	return fmt.Sprintf("{name: app, image: %q, command: [sh, -c, %q], %s}", n.busybox, strings.ReplaceAll(script, "$(", "$$("), reads)
}

func (n *node) podSpec(containers string, more ...string) string {
	fields := append([]string{"terminationGracePeriodSeconds: 1", "containers: [" + containers + "]"}, more...)
	if all := strings.Join(fields, ""); strings.Contains(all, "name: v,") {
		fields = append(fields, "volumes: [{name: v, secret: {secretName: SECRET}}]")
	}
	return strings.ReplaceAll("{"+strings.Join(fields, ", ")+"}", "SECRET", n.team)
}

func pod(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}", name, spec)
}

// workload takes more fields for its spec, and annotations, each as the inside of a YAML map.
func workload(kind, name, annotations, fields, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {%s}}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: %[5]s}, %[4]s}}",
		kind, name, annotations, fields, podSpec)
}

// seen returns the value that the process of each running Pod has read, by the Pod's name.
func (n *node) seen(namespace string) Map {
	n.T.Helper()
	pods, values := n.Client.CoreV1().Pods(namespace), Map{}
	list, err := pods.List(n.T.Context(), metav1.ListOptions{})
	n.Must(err)
	for _, p := range list.Items {
		// A Pod that has been stopped keeps its log until it is gone.
		if p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
			continue
		}
		// This fails for a container that has not started, or has gone meanwhile.
		if log, err := pods.GetLogs(p.Name, &corev1.PodLogOptions{Container: "app"}).DoRaw(n.T.Context()); err == nil && strings.HasPrefix(string(log), canary) {
			values[p.Name] = strings.TrimSpace(string(log))
		}
	}
	return values
}

// expectSeen waits until the team has that many processes, which have all read the data.
func (n *node) expectSeen(count int, data Map) {
	n.T.Helper()
	n.Expect(func() error {
		return Differ("values that the processes have read", slices.Collect(maps.Values(n.seen(n.team))), slices.Repeat([]string{data["k"]}, count))
	})
}

// verify returns the items that are not current, and fails the test if a process has an older value than the data and its Pod is not among them.
func (n *node) verify(data Map) []verifyItem {
	n.T.Helper()
	before := n.seen(n.team)
	output, exitCode := n.keyferry("verify", "--output=json")
	var answer struct{ Items []verifyItem }
	n.Must(json.Unmarshal([]byte(output), &answer))
	items := slices.DeleteFunc(answer.Items, func(item verifyItem) bool { return item.Outcome == "current" })
	Equal(n.T, "exit code after "+output, exitCode, min(1, len(items)))
	for name, value := range n.seen(n.team) {
		isListed := slices.ContainsFunc(items, func(item verifyItem) bool { return slices.Contains(item.Pods, name) })
		if value != data["k"] && before[name] == value && !isListed {
			n.T.Fatalf("the Pod %s has an old value, and verify says:\n%s", name, output)
		}
	}
	return items
}

// rotate returns once the copy has the data, and a new Pod can be told to be later than that.
func (n *node) rotate(source Object, data Map) {
	n.T.Helper()
	n.SetData(source, data)
	n.ExpectData(source.In(n.team), data)
	time.Sleep(2 * time.Second)
}
