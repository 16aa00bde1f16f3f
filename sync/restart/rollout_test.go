package restart_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/cli/status"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/sync/restart"
)

func setImage(image string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image }
}

func (c *cluster) expectSettled(want bool) {
	c.T.Helper()
	Equal(c.T, "whether this status is settled:\n"+c.Status(), c.Preview().Settled(), want)
}

func TestRotationIsRollingUntilTheOldPodsAreGone(t *testing.T) {
	for name, arrange := range map[string]func(c *cluster, w Object){
		"a restart":       func(*cluster, Object) {},
		"without a limit": func(c *cluster, _ Object) { c.Config.MaxRestarts = 0; c.Start() },
		"unhealthy": func(c *cluster, w Object) {
			c.setStatus(appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1}, []Object{w})
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				secret, w := c.started()
				arrange(c, w)
				c.SetData(secret, two)
				began := time.Now().Add(delay)
				c.stick(c.expectRestarts(1)...)
				c.Pass(time.Hour)
				c.Start()
				Contains(t, c.Status(), fmt.Sprintf("rolling  Secret a/s -> Deployment a/web (since %s)", began.UTC().Format(time.RFC3339)))
				Equal(t, "items in sync", c.Preview().Totals[status.InSync], 0)
				c.expectSettled(false)

				c.setStatus(appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1, TerminatingReplicas: new(int32(1))}, []Object{w})
				c.expectSettled(false)
				c.finish(w)
				Equal(t, "items in sync", c.Preview().Totals[status.InSync], 1)
				c.expectSettled(true)
			})
		})
	}
}

func TestRolloutOfANewTemplateThatBringsTheDataIsRollingToo(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.SetData(secret, two)
		c.edit(w, setImage("broken"))
		c.stick(w)
		c.expectRestarts(0)
		Contains(t, c.Status(), "rolling  Secret a/s -> Deployment a/web")

		t.Log("It is rolled back onto the old pod.")
		c.edit(w, setImage("app"))
		c.finish(w)
		c.ExpectWarning(w, "RestartUndone")
	})
}

func TestRollbackOntoOldPodsIsNoRolloutOfNewData(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.edit(w, setImage("broken"))
		c.stick(w)
		c.SetData(secret, two)
		c.edit(w, setImage("app"))
		c.finish(w)
		c.expectRestarts(1)
	})
}

func TestUndoneRestartHasAWarningAndIsNotFought(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.SetData(secret, two)
		c.stick(c.expectRestarts(1)...)
		c.edit(w, func(d *appsv1.Deployment) { delete(d.Spec.Template.Annotations, restartedAt) })
		c.finish(w)
		for range 2 {
			c.ExpectWarning(w, "RestartUndone", "kubectl rollout restart deployment/web -n a")
			c.Pass(time.Hour)
			c.expectRestarts(1)
			c.expectSettled(false)
			c.Start()
		}

		c.edit(w, func(d *appsv1.Deployment) {
			d.Spec.Template.Annotations = Map{"kubectl.kubernetes.io/restartedAt": time.Now().Format(time.RFC3339)}
		})
		c.finish(w)
		c.expectRestarts(1)
		c.expectSettled(true)
	})
}

func TestReplacedWorkloadIsNoFirstSight(t *testing.T) {
	replace := func(c *cluster, w Object) {
		c.edit(w, func(d *appsv1.Deployment) { d.Annotations = w.Annotations })
	}
	for name, test := range map[string]struct {
		change   func(c *cluster, secret, w Object)
		restarts int
	}{
		"after the change":  {func(c *cluster, secret, w Object) { c.SetData(secret, two); replace(c, w) }, 1},
		"before the change": {func(c *cluster, secret, w Object) { replace(c, w); c.SetData(secret, two) }, 1},
		"within the delay":  {func(c *cluster, secret, w Object) { c.SetData(secret, two); c.Pass(delay / 2); replace(c, w) }, 1},
		"without a change":  {func(c *cluster, _, w Object) { replace(c, w) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				secret, w := c.started()
				test.change(c, secret, w)
				c.Pass(time.Hour)
				c.expectRestarts(test.restarts)
			})
		})
	}
}

func TestOptionalObjectThatComesBackRestartsThePodsThatLackIt(t *testing.T) {
	for _, restartsMeanwhile := range []bool{false, true} {
		run(t, func(c *cluster) {
			optional, other := Secret("a/optional", one), Secret("a/other", one)
			c.Create(optional, other)
			w := c.deploy(web("a"), optional, other)
			c.edit(w, func(d *appsv1.Deployment) {
				d.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = new(true)
			})
			c.finish(w)
			c.Start()
			c.Delete(optional)
			want := 0
			if restartsMeanwhile {
				c.SetData(other, two)
				c.finish(c.expectRestarts(1)...)
				want = 2
			}
			c.Start()
			c.Create(optional)
			c.expectRestarts(want)
		})
	}
}

func TestPartitionThatSparesPodsHasAWarning(t *testing.T) {
	run(t, func(c *cluster) {
		secret, db := Secret("a/s", one), Named("StatefulSet", "a/db").Annotated(optIn, "true")
		c.Create(secret)
		selector, template := NewPodTemplate("db", secret)
		sets := c.Client.AppsV1().StatefulSets("a")
		_, err := sets.Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: db.ObjectMeta, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: selector, Template: template}}, metav1.CreateOptions{})
		c.Must(err)
		set := func(partition, updated int32) {
			s, err := sets.Get(t.Context(), db.Name, metav1.GetOptions{})
			c.Must(err)
			s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
			s.Status = appsv1.StatefulSetStatus{ObservedGeneration: s.Generation, Replicas: 2, AvailableReplicas: 2, UpdatedReplicas: updated}
			_, err = sets.Update(t.Context(), s, metav1.UpdateOptions{})
			c.Must(err)
		}
		set(2, 2)
		c.Start()
		c.SetData(secret, two)
		c.ExpectWarning(db, "RestartBlocked", "partition of 2 spares every pod")
		c.expectRestarts(0)

		set(1, 2)
		c.expectRestarts(1)
		set(1, 1)
		c.ExpectWarning(db, "RestartBlocked", "pods with the old data still run", "partition of 1")
		set(0, 2)
		c.expectRestarts(1)
		c.expectSettled(true)
	})
}

func TestObjectThatWasImmutableCausesNoRestart(t *testing.T) {
	for _, staysImmutable := range []bool{true, false} {
		run(t, func(c *cluster) {
			secret := Secret("a/s", one)
			secret.Immutable = true
			c.Create(secret)
			w := c.deploy(web("a"), secret)
			c.Start()
			c.Delete(secret)
			c.Pass(time.Second)
			secret.Immutable = staysImmutable
			c.Create(secret.Holding(two))
			c.expectRestarts(0)
			c.ExpectWarning(w, "RestartBlocked", "Secret s is or was immutable")
			// Only the running leader knows what the object was.
			c.Stop()
		})
	}
}

func TestVersionsOfAnotherEtcdAreNotCompared(t *testing.T) {
	for _, ahead := range []int64{1e9, 0} {
		run(t, func(c *cluster) {
			c.WorkloadsAhead = ahead
			secret, w := c.started()
			c.edit(w, setImage("new"))
			c.Pass(time.Second)
			c.SetData(secret, two)
			c.expectRestarts(1)
		})
	}
}

// A new leader of this release finds a rollout that format 2 has marked.
func TestRolloutMarkOfFormat2HoldsItsSlotUntilItFinishes(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxRestarts = 1
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		c.teams(2, source)
		c.Start()
		c.SetData(source, two)
		first := c.expectRestarts(1)[0]
		c.Stop()
		started, err := time.Parse(time.RFC3339, c.deployment(first).Spec.Template.Annotations[restartedAt])
		c.Must(err)
		mark := restart.MarkOfFormat2(c.Get(keySecret).Data[restart.KeyField], c.deployment(first).UID, started, harness.RefOf(source))
		c.edit(first, func(d *appsv1.Deployment) { d.Annotations[rolloutKey] = mark })
		c.stick(first)

		c.Start()
		c.Pass(time.Hour)
		c.expectRestarts(1)
		Equal(t, "mark", c.deployment(first).Annotations[rolloutKey], mark)
		Contains(t, c.Status(), "rolling  Secret src/s")
		c.finish(first)
		c.finish(c.expectRestarts(2)...)
		c.expectSettled(true)
	})
}
