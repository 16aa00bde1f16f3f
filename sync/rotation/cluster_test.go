package rotation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/cli/rollback"
	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/sources"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	to, allowPull, pullFrom = "keyferry.io/replicate-to", "keyferry.io/allow-pull", "keyferry.io/pull-from"
	order, soak             = "keyferry.io/rollout-order", "keyferry.io/rollout-soak"
	optIn                   = "keyferry.io/restart-on-change"

	// tick is how often the stand-in for the Deployment controller and the kubelet acts.
	tick         = 3 * time.Second
	restartDelay = 2 * tick
	patience     = 6 * restartDelay
	soakTime     = 90 * time.Second
	// oneWave is long enough for a wave to be written, restarted and soaked, and too short for two.
	oneWave = soakTime + 10*tick
	// lateCrash is how long a pod stays ready on a value that ends in "late". On one that ends in "bad", it never gets ready.
	lateCrash = 15 * time.Second
)

var (
	one, two, three = value("one"), value("two"), value("three")
	bad, late       = value("bad"), value("late")
	teams           = []string{"team-a", "team-b", "team-c"}
	historyOfSource = Named("Secret", "src/keyferry-history.secret.s")
)

func value(name string) Map {
	return Map{"k": "password-" + name}
}

// cluster has a source whose waves are team-a, team-b and the others, such as team-c.
type cluster struct {
	*harness.Harness
	source Object
	apps   []*app
	// podCount names the pods.
	podCount int
}

// app is a Deployment that takes its environment from one Secret.
type app struct {
	Object
	uses string
	// isDown says that no pod gets ready, whatever its value.
	isDown bool
	pods   []*pod
}

type pod struct {
	name, value string
	template    corev1.PodTemplateSpec
	started     time.Time
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "*,restart,cabundle", func(h *harness.Harness) {
		c := &cluster{Harness: h, source: Secret("src/s", one, to, "team-*", order, "team-a; env=staging", soak, soakTime.String())}
		c.Config.RestartDelay, c.Config.MaxRestarts, c.Config.DeletionDelay = restartDelay, 5, time.Hour
		c.Namespaces("system", "src", "other", "team-a", "team-c")
		c.Create(Named("Namespace", "team-b").Labelled("env", "staging"))
		test(c)
	})
}

// start creates the source with more annotations, and starts keyferry.
func (c *cluster) start(annotations ...string) {
	c.T.Helper()
	c.source = c.source.Annotated(annotations...)
	c.Create(c.source)
	c.Start()
	c.pass(tick)
}

// deploy creates an app that has opted in to restarts for the Secret s, and lets it start.
func (c *cluster) deploy(path string) *app {
	c.T.Helper()
	return c.deployUsing(path, "s", optIn, "true")
}

func (c *cluster) deployUsing(path, secret string, annotations ...string) *app {
	c.T.Helper()
	a := &app{Object: Named("Deployment", path).Annotated(annotations...), uses: secret}
	d := NewDeployment(a.Object, Named("Secret", secret))
	d.Generation = 1
	_, err := c.Client.AppsV1().Deployments(a.Namespace).Create(c.T.Context(), d, metav1.CreateOptions{})
	c.Must(err)
	c.apps = append(c.apps, a)
	c.pass(3 * tick)
	return a
}

func (c *cluster) edit(a *app, change func(*appsv1.Deployment)) {
	c.T.Helper()
	deployments := c.Client.AppsV1().Deployments(a.Namespace)
	c.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d, err := deployments.Get(c.T.Context(), a.Name, metav1.GetOptions{})
		c.Must(err)
		before := d.DeepCopy()
		if change(d); reflect.DeepEqual(d, before) {
			return nil
		}
		_, err = deployments.Update(c.T.Context(), d, metav1.UpdateOptions{})
		return err
	}))
}

func (c *cluster) pass(d time.Duration) {
	c.T.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		c.Pass(tick)
		for _, a := range c.apps {
			c.edit(a, func(d *appsv1.Deployment) { d.Status = c.control(a, d) })
		}
		c.Pass(0)
	}
}

func (a *app) isReady(p *pod) bool {
	age := time.Since(p.started)
	return !a.isDown && age >= tick && !strings.HasSuffix(p.value, "bad") && (!strings.HasSuffix(p.value, "late") || age < lateCrash)
}

// control makes a rolling update of at most one pod, and returns the status.
func (c *cluster) control(a *app, d *appsv1.Deployment) appsv1.DeploymentStatus {
	isWanted := *d.Spec.Replicas > 0
	isCurrent := func(p *pod) bool { return d.Spec.Paused || reflect.DeepEqual(p.template, d.Spec.Template) }
	if secret, exists := c.Find(Named("Secret", a.Namespace+"/"+a.uses)); exists && isWanted && !slices.ContainsFunc(a.pods, isCurrent) {
		c.startPod(a, d.Spec.Template, secret.Data["k"])
	}
	isReplaced := slices.ContainsFunc(a.pods, func(p *pod) bool { return isCurrent(p) && a.isReady(p) })
	c.stopPods(a, func(p *pod) bool { return !isWanted || !isCurrent(p) && (isReplaced || !a.isReady(p)) })

	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	for _, p := range a.pods {
		status.Replicas++
		if isCurrent(p) {
			status.UpdatedReplicas++
		}
		if a.isReady(p) {
			status.AvailableReplicas++
		}
	}
	return status
}

func (c *cluster) startPod(a *app, template corev1.PodTemplateSpec, value string) {
	c.podCount++
	p, now := &pod{name: fmt.Sprint(a.Name, "-hash-", c.podCount), value: value, template: template, started: time.Now()}, metav1.Now().Rfc3339Copy()
	a.pods = append(a.pods, p)
	raw := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: p.name, Labels: Map{"pod-template-hash": "hash"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: a.Name + "-hash", Controller: new(true)}},
		},
		Spec: *template.Spec.DeepCopy(),
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}},
		}},
	}
	raw.Spec.NodeName = "node"
	_, err := c.Client.CoreV1().Pods(a.Namespace).Create(c.T.Context(), raw, metav1.CreateOptions{})
	c.Must(err)
}

func (c *cluster) stopPods(a *app, stops func(*pod) bool) {
	a.pods = slices.DeleteFunc(a.pods, func(p *pod) bool {
		if stops(p) {
			c.Must(c.Client.CoreV1().Pods(a.Namespace).Delete(c.T.Context(), p.name, metav1.DeleteOptions{}))
			return true
		}
		return false
	})
}

// expectValues lets a moment pass, and expects what the three teams have, such as "two one -", where "-" is no copy.
func (c *cluster) expectValues(want string) {
	c.T.Helper()
	c.pass(tick)
	var values []string
	for _, team := range teams {
		found, _ := c.Find(c.source.In(team))
		values = append(values, cmp.Or(strings.TrimPrefix(found.Data["k"], "password-"), "-"))
	}
	Equal(c.T, "values in the three waves", strings.Join(values, " "), want)
}

// expectStop lets more than enough time pass for every wave, and expects that the value has stopped for that reason.
func (c *cluster) expectStop(values string, says ...string) {
	c.T.Helper()
	c.pass(3 * oneWave)
	c.expectValues(values)
	c.ExpectWarning(c.source, "RolloutHeld", append(says, "remove keyferry.io/rollout-order")...)
}

// refuseWrites has the API server refuse keyferry's writes to the Secrets for which isRefused is true.
func (c *cluster) refuseWrites(isRefused func(path string) bool) {
	for _, verb := range []string{"create", "update"} {
		c.Refuse(verb, "secrets", func(action clienttesting.Action) error {
			secret := action.(interface{ GetObject() runtime.Object }).GetObject().(metav1.Object)
			if !isRefused(action.GetNamespace() + "/" + secret.GetName()) {
				return nil
			}
			return apierrors.NewForbidden(action.GetResource().GroupResource(), secret.GetName(), errors.New("exceeded quota: secrets"))
		})
	}
}

// rollBack does what the command does with --yes, and returns what it prints.
func (c *cluster) rollBack() (printed string, err error) {
	c.T.Helper()
	c.Command(func(ctx context.Context, w *kfsync.Wiring) {
		source, kept, readErr := sources.ReadHistory(ctx, w.Caches.Objects(), harness.RefOf(c.source))
		c.Must(readErr)
		var planned *rollback.Rollback
		if planned, err = rollback.Plan(source, kept); err != nil {
			return
		}
		var text strings.Builder
		c.Must(planned.WriteText(&text))
		c.Must(w.Writer("rollback").Update(ctx, source, planned.Content))
		printed = text.String()
	})
	return printed, err
}

// verify does what the command does.
func (c *cluster) verify(ignored ...string) (report *verify.Report) {
	c.T.Helper()
	var verifier *verify.Verifier
	c.Prepare = func(w *kfsync.Wiring) {
		var err error
		verifier, err = verify.New(c.T.Context(), w.Caches, w.Functions, harness.RefOf(c.source), verify.Options{IsStrict: true, Ignored: ignored})
		c.Must(err)
	}
	controllers := c.Config.Controllers
	c.Config.Controllers = slices.DeleteFunc(slices.Clone(controllers), func(queue string) bool { return queue == "restart" })
	defer func() { c.Prepare, c.Config.Controllers = nil, controllers }()
	c.Command(func(ctx context.Context, _ *kfsync.Wiring) {
		var err error
		report, err = verifier.Verify(ctx)
		c.Must(err)
	})
	return report
}
