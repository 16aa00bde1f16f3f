package restart_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/status"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	kfsync "github.com/keyferry/keyferry/sync"
)

func TestReloadersAnnotations(t *testing.T) {
	const domain = "reloader.stakater.com/"
	used, usedSettings := Secret("a/used", one), ConfigMap("a/used", one)
	matching, ignored := Secret("a/matching", one, domain+"match", "true"), Secret("a/ignored", one, domain+"ignore", "true")
	unused := Secret("a/tls.example.com", one)
	all := []Object{used, usedSettings, matching, ignored, unused}
	for name, test := range map[string]struct {
		annotations, onTemplate []string
		follows                 []Object
	}{
		"auto":                  {annotations: []string{domain + "auto", "1"}, follows: []Object{used, usedSettings, matching}},
		"auto for one kind":     {annotations: []string{"configmap." + domain + "auto", "true", domain + "auto", "false"}, follows: []Object{usedSettings}},
		"an exclusion":          {annotations: []string{domain + "auto", "true", "secrets.exclude." + domain + "reload", "used, x"}, follows: []Object{usedSettings, matching}},
		"search":                {annotations: []string{domain + "search", "true"}, follows: []Object{matching}},
		"names":                 {annotations: []string{"secret." + domain + "reload", "used, ignored"}, follows: []Object{used}},
		"an expression":         {annotations: []string{"secret." + domain + "reload", "tls\\..*"}, follows: []Object{unused}},
		"on the template":       {onTemplate: []string{"secret." + domain + "auto", "true"}, follows: []Object{used, matching}},
		"on both":               {annotations: []string{domain + "auto", "false"}, onTemplate: []string{domain + "auto", "true"}},
		"beside keyferry's own": {annotations: []string{domain + "auto", "true", optIn, "ignored"}, follows: []Object{ignored}},
		"beside empty values": {annotations: []string{domain + "auto", "true", "configmap." + domain + "reload", "", domain + "search", " ", "secrets.exclude." + domain + "reload", ""},
			follows: []Object{used, usedSettings, matching}},
		"with a mistyped sibling": {annotations: []string{domain + "auto", "true", "secret.exclude." + domain + "reload", "used"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Create(all...)
				w := c.deploy(Named("Deployment", "a/web").Annotated(test.annotations...), used, usedSettings, matching, ignored)
				c.edit(w, func(d *appsv1.Deployment) {
					d.Spec.Template.Annotations = Object{}.Annotated(test.onTemplate...).Annotations
				})
				c.Start()
				c.expectRestarts(0)
				var followed []Object
				for _, o := range all {
					c.SetData(o, two)
					c.Pass(pastDelay)
					if len(c.restarts()) > len(followed) {
						followed = append(followed, o)
					}
				}
				Equal(t, "objects that restart it", fmt.Sprint(followed), fmt.Sprint(test.follows))
			})
		})
	}
}

func TestReloadersDialectIsOptIn(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Dialects = annotations.DefaultDialects()
		secret := Secret("a/s", one)
		c.Create(secret)
		c.deploy(Named("Deployment", "a/web").Annotated("reloader.stakater.com/auto", "true", "deployment.reloader.stakater.com/pause-period", "1m"), secret)
		c.Start()
		c.SetData(secret, two)
		c.expectRestarts(0)
		Contains(t, c.Status(), "the reloader dialect is off", "pause-period is not implemented")
	})
}

func TestWhatAsksForRestartsInVainHasANote(t *testing.T) {
	const auto = "reloader.stakater.com/auto"
	run(t, func(c *cluster) {
		secret := Secret("a/s", one, auto, "true")
		c.Create(secret)
		w := c.deploy(Named("Deployment", "a/web").Annotated(auto, "true", "deployment.reloader.stakater.com/paused-at", "2026-01-01T00:00:00Z"), secret)
		c.edit(w, func(d *appsv1.Deployment) { d.Spec.Paused = true })
		cronJob := &batchv1.CronJob{ObjectMeta: Named("CronJob", "a/nightly").Annotated(auto, "true").ObjectMeta}
		_, err := c.Client.BatchV1().CronJobs("a").Create(t.Context(), cronJob, metav1.CreateOptions{})
		c.Must(err)
		c.Start()
		Contains(t, c.Status(), "have no effect on a Secret; move them to the workloads", "Reloader paused it", "kubectl rollout resume")

		c.Stop()
		advice := func(queue string) string {
			c.Config.Controllers = []string{queue}
			builder := status.NewBuilder("", false)
			c.Command(func(ctx context.Context, w *kfsync.Wiring) {
				_, err := status.Advise(ctx, w.Caches, &c.Config, builder)
				c.Must(err)
			})
			var text strings.Builder
			c.Must(builder.Report().WriteText(&text))
			return text.String()
		}
		Contains(t, advice("restart"), "a/nightly", "never restarts a Job or a CronJob")
		Lacks(t, advice("restart"), "a/web")
		Contains(t, advice("replication"), "a/web", "the queue restart is off")
	})
}
