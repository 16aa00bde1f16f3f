package restart_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/annotations"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/sync/restart"
)

// started is a Secret and a Deployment that uses it, with keyferry at rest.
func (c *cluster) started() (secret, w Object) {
	c.T.Helper()
	secret = Secret("a/s", one)
	c.Create(secret)
	w = c.deploy(web("a"), secret)
	c.Start()
	c.finish(w)
	return secret, w
}

func TestBurstOfChangesRollsOnceInOnePatch(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.deploy(Named("Deployment", "a/other"), secret)
		Equal(t, "template annotations at first sight", c.deployment(w).Spec.Template.Annotations, nil)
		c.ExpectSilence()

		for _, data := range []Map{two, three} {
			c.SetData(secret, data)
			c.Pass(delay / 2)
		}
		Contains(t, c.Status(), "restart  Secret a/s -> Deployment a/web (after 10s)")
		c.Requests()
		c.expectRestarts(1)
		c.ExpectRequests("event", "patch deployments a/web")
		c.ExpectEvent(w, "Normal Restarted", "Secret s")
		Equal(t, "template annotations", slices.Collect(maps.Keys(c.deployment(w).Spec.Template.Annotations)), []string{"state.keyferry.io/restarted-at"})
		Contains(t, c.Metrics(), `keyferry_writes_total{queue="restart",verb="restart"} 1`)

		c.finish(w)
		Equal(t, "mark of the rollout once it has finished", c.deployment(w).Annotations[rolloutKey], "")
		c.ExpectSilence()
	})
}

func TestWhatRestartsAndWhatDoesNot(t *testing.T) {
	use := func(o Object, optional bool) func(*appsv1.Deployment) {
		return func(d *appsv1.Deployment) {
			container := &d.Spec.Template.Spec.Containers[0]
			container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{
				ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: o.Name}, Optional: &optional},
			})
		}
	}
	useOnlyKey := func(d *appsv1.Deployment) {
		from := &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}, Key: "k"}}
		d.Spec.Template.Spec.Containers[0] = corev1.Container{Name: "app", Env: []corev1.EnvVar{{Name: "K", ValueFrom: from}}}
	}
	settings := ConfigMap("a/settings", one)
	for name, test := range map[string]struct {
		change   func(c *cluster, secret, w Object)
		restarts int
	}{
		"a change while keyferry is down": {func(c *cluster, secret, _ Object) {
			c.Stop()
			c.SetData(secret, two)
			c.Start()
		}, 1},
		"a new template and then a change, while it is down": {func(c *cluster, secret, w Object) {
			c.Stop()
			c.edit(w, setImage("new"))
			c.SetData(secret, two)
			c.Start()
		}, 1},
		"a delete, and much later a create with other data": {func(c *cluster, secret, _ Object) {
			c.Delete(secret)
			c.expectRestarts(0)
			c.Start()
			c.Create(secret.Holding(two))
		}, 1},
		"a delete, and a create with the same data": {func(c *cluster, secret, _ Object) {
			c.Delete(secret)
			c.Create(secret)
		}, 0},
		"a change that is undone in time": {func(c *cluster, secret, _ Object) {
			c.SetData(secret, two)
			c.Pass(delay / 2)
			c.SetData(secret, one)
		}, 0},
		"a renamed key":         {func(c *cluster, secret, _ Object) { c.SetData(secret, Map{"K": one["k"]}) }, 1},
		"an edit of metadata":   {func(c *cluster, secret, _ Object) { c.Annotate(secret, "note", "x") }, 0},
		"a restart of keyferry": {func(c *cluster, _, _ Object) { c.Start() }, 0},
		"a lost key":            {func(c *cluster, _, _ Object) { c.Delete(keySecret) }, 0},
		"a lost key, and later a change": {func(c *cluster, secret, _ Object) {
			c.Delete(keySecret)
			c.Pass(5 * time.Second)
			c.SetData(secret, two)
		}, 1},
		"a mark that is removed or damaged": {func(c *cluster, _, w Object) {
			for _, mark := range []string{"", "key=x,secret:s=y", "junk"} {
				c.edit(w, func(d *appsv1.Deployment) { d.Annotations[usedData] = mark })
				c.Pass(pastDelay)
			}
		}, 0},
		"a workload made from another's YAML after a change": {func(c *cluster, secret, w Object) {
			clone := Named("Deployment", "a/clone").Annotated(optIn, "true", usedData, c.deployment(w).Annotations[usedData])
			c.Stop()
			c.Must(c.Client.AppsV1().Deployments("a").Delete(c.T.Context(), w.Name, metav1.DeleteOptions{}))
			c.SetData(secret, two)
			c.deploy(clone, secret)
			c.Start()
		}, 0},
		"a new reference, while keyferry is down": {func(c *cluster, _, w Object) {
			c.Stop()
			c.Create(settings)
			c.edit(w, use(settings, false))
			c.Start()
		}, 0},
		"a required object that arrives late": {func(c *cluster, _, w Object) {
			c.edit(w, use(settings, false))
			c.Pass(time.Second)
			c.Create(settings)
		}, 0},
		"an optional object that arrives late": {func(c *cluster, _, w Object) {
			c.edit(w, use(settings, true))
			c.Pass(time.Second)
			c.Create(settings)
		}, 1},
		"a key that is not used": {func(c *cluster, secret, w Object) {
			c.Stop()
			c.edit(w, useOnlyKey)
			c.Start()
			c.SetData(secret, Map{"k": one["k"], "other": "x"})
		}, 0},
		"the key that is used": {func(c *cluster, secret, w Object) {
			c.edit(w, useOnlyKey)
			c.Pass(time.Second)
			c.SetData(secret, two)
		}, 1},
		"a change, and at once a new template": {func(c *cluster, secret, w Object) {
			c.SetData(secret, two)
			c.edit(w, setImage("new"))
		}, 0},
		"a change, and a new template within the delay": {func(c *cluster, secret, w Object) {
			c.SetData(secret, two)
			c.Pass(delay / 2)
			c.edit(w, setImage("new"))
			c.Pass(time.Second)
			c.Start()
		}, 0},
		"a new template, and at once a change": {func(c *cluster, secret, w Object) {
			c.edit(w, setImage("new"))
			c.SetData(secret, two)
		}, 1},
		"a change, and more replicas": {func(c *cluster, secret, w Object) {
			c.SetData(secret, two)
			c.edit(w, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(2)) })
		}, 1},
		"a change while it has opted out": {func(c *cluster, secret, w Object) {
			c.edit(w, func(d *appsv1.Deployment) { d.Annotations[optIn] = "false" })
			c.Pass(time.Second)
			Equal(c.T, "annotations", c.deployment(w).Annotations, Map{optIn: "false"})
			c.SetData(secret, two)
			c.Stop()
			c.edit(w, func(d *appsv1.Deployment) { d.Annotations[optIn] = "true" })
			c.Start()
		}, 1},
		"an object that the list leaves out": {func(c *cluster, secret, w Object) {
			c.Create(settings)
			c.edit(w, use(settings, false))
			c.edit(w, func(d *appsv1.Deployment) { d.Annotations[optIn] = " set*,\n" })
			c.Pass(time.Second)
			c.SetData(secret, two)
			c.expectRestarts(0)
			c.SetData(settings, two)
		}, 1},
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

// The Deployment's event arrives first here, though the ConfigMap was written first.
func TestOrderOfTheTwoWatchesDoesNotMatter(t *testing.T) {
	run(t, func(c *cluster) {
		late := watch.NewRaceFreeFake()
		c.Fake.PrependWatchReactor("configmaps", clienttesting.DefaultWatchReactor(late, nil))
		settings := ConfigMap("a/settings", one)
		c.Create(settings)
		w := c.deploy(web("a"), settings)
		c.Start()
		c.SetData(settings, two)
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Template.Labels["version"] = "2" })
		c.Pass(5 * time.Second)
		late.Modify(c.Get(settings).AsConfigMap())
		c.expectRestarts(0)
		c.Stop()
	})
}

func TestWorkloadThatCannotRollWaitsWithAWarning(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Paused = true })
		selector, template := NewPodTemplate("db", secret)
		db := Named("StatefulSet", "a/db").Annotated(optIn, "true")
		_, err := c.Client.AppsV1().StatefulSets("a").Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: db.ObjectMeta, Spec: appsv1.StatefulSetSpec{
			Selector: selector, Template: template, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		}}, metav1.CreateOptions{})
		c.Must(err)
		c.ExpectNoWarning(w)

		c.SetData(secret, two)
		c.ExpectWarning(w, "RestartBlocked", "Secret s has changed", "it is paused")
		c.ExpectWarning(db, "RestartBlocked", "OnDelete")
		c.expectRestarts(0)
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Paused = false })
		c.expectRestarts(1)

		t.Log("A template that was changed during a pause does the job when it ends.")
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Paused, d.Spec.Template.Labels["version"] = true, "2" })
		c.SetData(secret, three)
		c.Pass(time.Hour)
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Paused = false })
		c.expectRestarts(1)
	})
}

func TestMistakesAreNamedAndLoseNoRestart(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		c.edit(w, func(d *appsv1.Deployment) {
			d.Annotations = Map{"keyferry.io/restart-on-chnage": "true", usedData: d.Annotations[usedData]}
		})
		c.SetData(secret, two)
		c.ExpectWarning(w, "InvalidAnnotation", "did you mean "+optIn)
		c.expectRestarts(0)
		c.edit(w, func(d *appsv1.Deployment) { d.Annotations = Map{optIn: "TRUE", usedData: d.Annotations[usedData]} })
		c.expectRestarts(1)

		c.ExpectWarning(c.deploy(Named("Deployment", "a/yes").Annotated(optIn, "yes"), secret), "NothingSelected", `write "true"`)
		c.ExpectWarning(c.deploy(Named("Deployment", "a/empty").Annotated(optIn, ""), secret), "InvalidAnnotation", "is empty")
		misplaced := c.deploy(Named("Deployment", "a/misplaced"), secret)
		c.edit(misplaced, func(d *appsv1.Deployment) { d.Spec.Template.Annotations = Map{optIn: "true"} })
		c.ExpectWarning(misplaced, "InvalidAnnotation", "move it to the Deployment's own metadata")
		c.Annotate(secret, optIn, "true")
		c.ExpectWarning(secret, "InvalidAnnotation", "belongs on a Deployment, StatefulSet, DaemonSet or Rollout")

		var many []Object
		for i := range annotations.MaxFollowed + 1 {
			many = append(many, Named("Secret", fmt.Sprint("a/s", i)))
		}
		c.ExpectWarning(c.deploy(Named("Deployment", "a/many").Annotated(optIn, "true"), many...), "LimitExceeded", "more than 200")
	})
}

func TestMarkTellsNothingWithoutTheKey(t *testing.T) {
	run(t, func(c *cluster) {
		secret, w := c.started()
		twin := c.deploy(Named("Deployment", "a/twin").Annotated(optIn, "true"), secret)
		c.Pass(time.Second)
		format := regexp.MustCompile(`^key=[\w-]{12},secret:s=[\w-]{12}\.([\w-]{24})$`)
		digestOf := func(o Object) string { return format.FindStringSubmatch(c.deployment(o).Annotations[usedData])[1] }
		first := digestOf(w)
		Equal(t, "whether two workloads have one digest", digestOf(twin) == first, false)
		c.Delete(keySecret)
		c.Pass(5 * time.Second)
		Equal(t, "whether two keys give one digest", digestOf(w) == first, false)
	})
}

func TestKeyNeverComesFromACopy(t *testing.T) {
	run(t, func(c *cluster) {
		chosen := Map{"key": strings.Repeat("k", restart.KeySize)}
		c.Create(Secret(keySecret.Path(), chosen, "state.keyferry.io/source", "a/"+keySecret.Name, "state.keyferry.io/place", keySecret.Path()))
		source := Secret("a/"+keySecret.Name, chosen, to, "system")
		c.Create(source)
		w := c.deploy(web("a"), source)
		c.Start()
		c.ExpectWarning(keySecret, "SourceUnusable", "must not come from another object")
		c.ExpectWarning(source, "PushRefused", "reserved")
		Equal(t, "mark", c.deployment(w).Annotations[usedData], "")

		c.Delete(keySecret)
		c.Pass(5 * time.Second)
		Equal(t, "whether the tenant knows the key", c.Get(keySecret).Data["key"] == chosen["key"], false)
		Contains(t, c.deployment(w).Annotations[usedData], "secret:"+keySecret.Name)
	})
}

func TestKeyOutsideTheListedNamespaces(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"a"}
		secret, _ := c.started()
		c.Delete(keySecret)
		c.Pass(2 * restart.KeyPeriod)
		c.Get(keySecret)
		c.SetData(secret, two)
		c.expectRestarts(1)
	})
}

func TestNoDataIsKeptAndEachVersionIsReadOnce(t *testing.T) {
	run(t, func(c *cluster) {
		const count, size = 20, 200_000
		for i := range count {
			secret := Secret(fmt.Sprint("a/s", i), Map{"k": fmt.Sprint(i, strings.Repeat("x", size))})
			c.Create(secret)
			for _, name := range []string{"a/first", "a/second"} {
				c.deploy(Named("Deployment", fmt.Sprint(name, i)).Annotated(optIn, "true"), secret)
			}
		}
		AtMost(t, "bytes kept", HeapGrowth(func() {
			c.Start()
			reads := slices.DeleteFunc(c.Requests(), func(request string) bool { return !strings.HasPrefix(request, "get secrets a/") })
			Equal(t, "reads", len(reads), count)
		}), count*size/2)
	})
}
