package restart_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestDataThatIsNewerThanThePodsRestartsThemAtFirstSight(t *testing.T) {
	plain := Secret("a/s", one)
	for name, test := range map[string]struct {
		secret Object
		// meanwhile runs after the workload has started, while no daemon runs.
		meanwhile func(c *cluster, w Object)
		want      int
	}{
		"older data":        {plain, func(*cluster, Object) {}, 0},
		"a generated value": {Secret("a/s", nil, "keyferry.io/generate", "k"), func(*cluster, Object) {}, 1},
		"a pulled value":    {Secret("a/s", nil, pullFrom, "src/s"), func(*cluster, Object) {}, 1},
		"a change, and the workload is replaced": {plain, func(c *cluster, w Object) {
			c.Start()
			c.Stop()
			c.Pass(time.Minute)
			c.SetData(plain, two)
			c.edit(w, func(d *appsv1.Deployment) { d.Annotations = w.Annotations })
			c.finish(w)
		}, 1},
		"a change for which Reloader has restarted it": {plain, func(c *cluster, w Object) {
			c.Pass(time.Minute)
			c.SetData(plain, two)
			c.edit(w, func(d *appsv1.Deployment) {
				fields := &metav1.FieldsV1{}
				c.Must(fields.UnmarshalJSON([]byte(`{"f:spec":{"f:template":{"f:metadata":{}}}}`)))
				d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "Reloader", Time: new(metav1.Now().Rfc3339Copy()), FieldsV1: fields}}
				d.Status.ObservedGeneration = d.Generation + 1
			})
		}, 0},
		"a change before a rollout that has completed": {plain, func(c *cluster, w Object) {
			c.Pass(time.Minute)
			c.SetData(plain, two)
			c.edit(w, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "newer" })
			c.Pass(time.Minute)
			completed := available
			completed.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "NewReplicaSetAvailable", LastUpdateTime: metav1.Now()}}
			c.setStatus(completed, []Object{w})
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Create(Secret("src/s", one, allowPull, "a"), test.secret)
				test.meanwhile(c, c.deploy(web("a"), test.secret))
				c.Start()
				c.expectRestarts(test.want)
			})
		})
	}
}

func TestImmutableObjectHasAWarningUntilThePodsCanHaveItsData(t *testing.T) {
	run(t, func(c *cluster) {
		secret := Secret("a/s", one)
		secret.Immutable = true
		c.Create(secret)
		w := c.deploy(web("a"), secret)
		c.Start()
		c.Delete(secret)
		c.Create(secret.Holding(two))
		c.expectRestarts(0)
		c.ExpectWarning(w, "RestartBlocked", "is or was immutable", "scale the workload to zero")

		t.Log("Neither a rolling update nor a new leader ends it.")
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "newer" })
		c.finish(w)
		c.Start()
		c.expectRestarts(0)
		c.ExpectWarning(w, "RestartBlocked")

		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
		c.setStatus(appsv1.DeploymentStatus{}, []Object{w})
		c.edit(w, func(d *appsv1.Deployment) {
			d.Spec.Replicas, d.Spec.Strategy.Type = new(int32(1)), appsv1.RecreateDeploymentStrategyType
		})
		c.finish(w)
		Equal(t, "whether status exits with 0", c.Preview().Settled(), true)

		t.Log("A workload that stops its old pods first is restarted.")
		c.Delete(secret)
		c.Create(secret.Holding(three))
		c.expectRestarts(1)
	})
}

func TestSourceSetsItsOwnLimit(t *testing.T) {
	const maxRestarts = "keyferry.io/max-restarts"
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*", maxRestarts, "1")
		c.Create(source)
		c.Start()
		c.teams(6, source)
		c.Pass(time.Second)
		c.SetData(source, two)
		c.expectRestarts(1)
		Contains(t, c.Status(), "keyferry.io/max-restarts=1")
		c.Annotate(source, maxRestarts, "many")
		c.expectRestarts(1)
		c.Annotate(source, maxRestarts, " 3 ")
		c.expectRestarts(3)
		c.Annotate(source, maxRestarts, "0")
		c.expectRestarts(6)
	})
}
