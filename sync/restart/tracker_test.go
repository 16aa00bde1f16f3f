package restart_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// withCanary starts keyferry with a source whose first wave is team-0, and whose last is team-1.
func (c *cluster) withCanary() (source, canary Object) {
	c.T.Helper()
	source = Secret("src/s", one, to, "team-*", "keyferry.io/rollout-order", "team-0")
	c.Create(source)
	canary = c.teams(2, source)[0]
	c.Start()
	c.Pass(pastDelay)
	return source, canary
}

func (c *cluster) expectInLastWave(source Object, want Map) {
	c.T.Helper()
	c.Pass(pastDelay)
	c.ExpectData(source.In("team-1"), want)
}

func TestWaveWaitsForItsRestarts(t *testing.T) {
	for _, limit := range []int{0, 2} {
		t.Run(fmt.Sprint("--max-restarts=", limit), func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.MaxRestarts = limit
				source, canary := c.withCanary()
				c.SetData(source, two)
				c.expectRestarts(1)
				c.stick(canary)
				c.expectInLastWave(source, one)
				Contains(t, c.Status(), "wave 1 (team-0): the value is in 1 of 1 copy; the restart has not finished for Deployment team-0/web")
				c.ExpectNoWarning(source)

				c.Pass(6 * delay)
				c.ExpectWarning(source, "RolloutHeld", "Deployment team-0/web", "put the old one back", "remove keyferry.io/rollout-order")
				c.Start()
				c.expectInLastWave(source, one)
				c.finish(canary)
				c.expectInLastWave(source, two)
				c.expectRestarts(2)
				Lacks(t, c.Metrics(), "RolloutHeld")
			})
		})
	}
}

func TestWhatHoldsUpAWave(t *testing.T) {
	unready := []appsv1.DeploymentStatus{{Replicas: 1, UpdatedReplicas: 1}, {Replicas: 2, UpdatedReplicas: 1}}
	for name, test := range map[string]struct {
		// before and after are around the change of the data.
		before, after func(c *cluster, canary Object)
		want          Map
	}{
		"a workload that was unhealthy before does not": {
			before: func(c *cluster, canary Object) { c.setStatus(unready[0], []Object{canary}) },
			want:   two,
		},
		"one that the data makes unready before its restart does": {
			after: func(c *cluster, canary Object) {
				c.setStatus(unready[0], []Object{canary})
				c.expectRestarts(1)
				c.setStatus(unready[1], []Object{canary})
			},
			want: one,
		},
		"a paused one does": {
			before: func(c *cluster, canary Object) {
				c.edit(canary, func(d *appsv1.Deployment) { d.Spec.Paused = true })
				c.finish(canary)
			},
			want: one,
		},
		"one whose restart was undone does": {
			after: func(c *cluster, canary Object) {
				c.expectRestarts(1)
				c.stick(canary)
				c.edit(canary, func(d *appsv1.Deployment) { d.Spec.Template.Annotations = nil })
				c.finish(canary)
			},
			want: one,
		},
		"one whose own rollout brings the data does": {
			after: func(c *cluster, canary Object) {
				c.edit(canary, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "newer" })
				c.stick(canary)
			},
			want: one,
		},
		"one that has not opted in does not": {
			before: func(c *cluster, canary Object) {
				c.edit(canary, func(d *appsv1.Deployment) { delete(d.Annotations, optIn) })
			},
			want: two,
		},
		"one that is deleted does not": {
			after: func(c *cluster, canary Object) {
				c.expectRestarts(1)
				c.Must(c.Client.AppsV1().Deployments(canary.Namespace).Delete(c.T.Context(), canary.Name, metav1.DeleteOptions{}))
			},
			want: two,
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source, canary := c.withCanary()
				if test.before != nil {
					test.before(c, canary)
				}
				c.SetData(source, two)
				c.ExpectData(source.In("team-0"), two)
				if test.after != nil {
					test.after(c, canary)
				}
				c.Pass(7 * delay)
				c.expectInLastWave(source, test.want)
				Equal(t, "whether the source has a Warning", strings.Contains(c.Metrics(), "RolloutHeld"), test.want["k"] == one["k"])
			})
		})
	}
}
