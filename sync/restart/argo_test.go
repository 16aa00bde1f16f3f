package restart_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

var argoWeb = Named("Rollout", "a/web")

// createRollout creates a healthy one. spec is the inside of a JSON object.
func (c *cluster) createRollout(spec string) {
	c.T.Helper()
	raw := &unstructured.Unstructured{}
	c.Must(raw.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Rollout","metadata":{"name":"web","generation":1,"annotations":{%q:"true"}},"spec":{%s},
		"status":{"observedGeneration":"1","replicas":2,"availableReplicas":2,"currentPodHash":"first"}}`, optIn, spec)))
	_, err := c.Dynamic.Resource(Rollouts).Namespace("a").Create(c.T.Context(), raw, metav1.CreateOptions{})
	c.Must(err)
	c.Pass(time.Second)
}

// finishRollout says what the controller does when it has evicted the last old pod, and also when a new template cancels the restart.
func (c *cluster) finishRollout(podHash string) (restartAt string) {
	c.T.Helper()
	rollouts := c.Dynamic.Resource(Rollouts).Namespace("a")
	raw, err := rollouts.Get(c.T.Context(), "web", metav1.GetOptions{})
	c.Must(err)
	restartAt, _, err = unstructured.NestedString(raw.Object, "spec", "restartAt")
	c.Must(err)
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":"%d","restartedAt":%q,"currentPodHash":%q}}`, raw.GetGeneration(), restartAt, podHash)
	_, err = rollouts.Patch(c.T.Context(), "web", types.MergePatchType, patch, metav1.PatchOptions{})
	c.Must(err)
	c.Pass(time.Second)
	return restartAt
}

const ownTemplate = `"template":{"spec":{"containers":[{"name":"app","envFrom":[{"secretRef":{"name":"s"}}]}]}}`

func TestRolloutIsRestartedByRestartAt(t *testing.T) {
	run(t, func(c *cluster) {
		secret := Secret("a/s", one)
		c.Create(secret)
		c.Start()
		c.createRollout(`"replicas":2,` + ownTemplate)
		c.SetData(secret, two)
		c.expectRestarts(1)
		Contains(t, c.Status(), "rolling")
		first := c.finishRollout("first")
		Equal(t, "whether status exits with 0", c.Preview().Settled(), true)

		t.Log("A restart that a new template has cancelled is made again.")
		c.SetData(secret, three)
		c.expectRestarts(2)
		second := c.finishRollout("second")
		c.expectRestarts(3)
		third := c.finishRollout("second")
		c.expectRestarts(3)
		Equal(t, "whether each restartAt is later", first < second && second < third, true)
	})
}

func TestRolloutOfOnePodIsNotRestarted(t *testing.T) {
	run(t, func(c *cluster) {
		secret := Secret("a/s", one)
		c.Create(secret)
		c.Start()
		c.createRollout(ownTemplate)
		c.SetData(secret, two)
		c.expectRestarts(0)
		c.ExpectWarning(argoWeb, "RestartBlocked", "give it two replicas")
	})
}

func TestDeploymentThatLendsItsTemplateIsLeftAlone(t *testing.T) {
	run(t, func(c *cluster) {
		secret := Secret("a/s", one)
		c.Create(secret)
		c.Start()
		c.createRollout(`"replicas":2,"workloadRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"lender"}`)
		c.ExpectWarning(argoWeb, "RestartBlocked", "Deployment a/lender, which does not exist")
		lender := c.deploy(Named("Deployment", "a/lender"), secret)
		c.ExpectWarning(argoWeb, "RestartBlocked", "which still has replicas")
		c.edit(lender, func(d *appsv1.Deployment) { d.Spec.Replicas, d.Annotations = new(int32(0)), Map{optIn: "true"} })
		c.Pass(time.Second)
		before := c.deployment(lender)
		c.SetData(secret, two)
		Equal(t, "restarts", c.expectRestarts(1), []Object{argoWeb})
		Equal(t, "the lender", c.deployment(lender), before)

		_, err := c.Dynamic.Resource(Rollouts).Namespace("a").Patch(t.Context(), "web", types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, optIn), metav1.PatchOptions{})
		c.Must(err)
		c.ExpectWarning(lender, "RestartBlocked", "put its annotation on the Rollout")
	})
}

func TestRestGoesOnWithoutRightsOnRollouts(t *testing.T) {
	run(t, func(c *cluster) {
		c.Refuse("*", "rollouts", func(clienttesting.Action) error {
			return apierrors.NewForbidden(Rollouts.GroupResource(), "", errors.New("by RBAC"))
		})
		secret := Secret("a/s", one)
		c.Create(secret)
		c.deploy(web("a"), secret)
		c.Start()
		c.SetData(secret, two)
		c.expectRestarts(1)
	})
}
