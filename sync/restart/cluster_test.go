package restart_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	optIn       = "keyferry.io/restart-on-change"
	to          = "keyferry.io/replicate-to"
	allowPull   = "keyferry.io/allow-pull"
	pullFrom    = "keyferry.io/pull-from"
	restartedAt = "state.keyferry.io/restarted-at"
	usedData    = "state.keyferry.io/used-data"
	rolloutKey  = "state.keyferry.io/rollout"

	delay     = 10 * time.Second
	pastDelay = delay + time.Second
)

var (
	one, two, three = Map{"k": "value-one"}, Map{"k": "value-two"}, Map{"k": "value-three"}
	keySecret       = Named("Secret", "system/keyferry-restart-key")
)

// cluster has no controller for Deployments. A test says when a rollout finishes.
type cluster struct {
	*harness.Harness
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "restart,replication,propagation,injection", func(h *harness.Harness) {
		c := &cluster{h}
		c.Config.RestartDelay, c.Config.MaxRestarts, c.Config.DeletionDelay = delay, 2, time.Hour
		c.Config.ServiceCA = object.Ref{Kind: object.Secret, Namespace: "ca", Name: "root"}
		c.Namespaces("system", "src", "a")
		test(c)
	})
}

var available = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}

// deploy creates a healthy Deployment.
func (c *cluster) deploy(o Object, from ...Object) Object {
	c.T.Helper()
	d := NewDeployment(o, from...)
	d.Generation, d.Status = 1, available
	d.Status.ObservedGeneration = 1
	_, err := c.Client.AppsV1().Deployments(o.Namespace).Create(c.T.Context(), d, metav1.CreateOptions{})
	c.Must(err)
	return o
}

func web(namespace string) Object {
	return Named("Deployment", namespace+"/web").Annotated(optIn, "true")
}

func (c *cluster) deployment(o Object) *appsv1.Deployment {
	c.T.Helper()
	d, err := c.Client.AppsV1().Deployments(o.Namespace).Get(c.T.Context(), o.Name, metav1.GetOptions{})
	c.Must(err)
	return d
}

func (c *cluster) edit(o Object, change func(*appsv1.Deployment)) {
	c.T.Helper()
	c.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d := c.deployment(o)
		change(d)
		_, err := c.Client.AppsV1().Deployments(o.Namespace).Update(c.T.Context(), d, metav1.UpdateOptions{})
		return err
	}))
}

func (c *cluster) finish(workloads ...Object) {
	c.T.Helper()
	c.setStatus(available, workloads)
}

// stick leaves each with an old pod that is ready, and a new one that is not.
func (c *cluster) stick(workloads ...Object) {
	c.T.Helper()
	c.setStatus(appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1, AvailableReplicas: 1}, workloads)
}

func (c *cluster) setStatus(status appsv1.DeploymentStatus, workloads []Object) {
	c.T.Helper()
	for _, o := range workloads {
		c.edit(o, func(d *appsv1.Deployment) {
			d.Status = status
			d.Status.ObservedGeneration = d.Generation
		})
	}
	c.Pass(time.Second)
}

// restarts returns the workloads that have been restarted, in order and with repetitions.
func (c *cluster) restarts() []Object {
	var all []Object
	for _, line := range c.Logged("Wrote") {
		if kind, path, _ := strings.Cut(line["target"], " "); line["action"] == "restart" {
			all = append(all, Named(kind, path))
		}
	}
	return all
}

// expectRestarts lets the delay pass, and expects that many since the test began.
func (c *cluster) expectRestarts(want int) []Object {
	c.T.Helper()
	c.Pass(pastDelay)
	Equal(c.T, fmt.Sprint("number of restarts in ", c.restarts()), len(c.restarts()), want)
	return c.restarts()
}

// teams creates n namespaces, each with a Deployment that uses the objects of those names.
func (c *cluster) teams(n int, used ...Object) []Object {
	c.T.Helper()
	var all []Object
	for i := range n {
		c.Namespaces(fmt.Sprint("team-", i))
		all = append(all, c.deploy(web(fmt.Sprint("team-", i)), used...))
	}
	return all
}
