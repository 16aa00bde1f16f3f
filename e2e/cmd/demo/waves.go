package main

import (
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// daemonFlags name the namespaces that may push, and turn the queue restart on, with a delay that suits a demo.
var daemonFlags = []string{"--leader-elect", "--source-namespaces=platform,payments", "--controllers=*,restart", "--restart-delay=500ms"}

// install gives the daemon the rights to restart, and puts its flags into the Deployment, where the commands look for them.
func (t *tour) install(ctx context.Context) error {
	if _, err := t.cluster.Kubectl(ctx, "apply", "-f", "manifests/restart/"); err != nil {
		return err
	}
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": daemonFlags}})
	if err != nil {
		return err
	}
	_, err = t.cluster.Kubectl(ctx, "patch", "deployment/keyferry", "--namespace="+cluster.Namespace, "--type=json", "--patch", string(patch))
	return err
}

func (t *tour) showWaves(ctx context.Context) {
	showPasswords := func(want string) {
		t.show(ctx, "password", want, "secrets", "--all-namespaces", "--field-selector=metadata.name=shop-db",
			`{{range .items}}{{.metadata.namespace}}={{base64decode .data.password}} {{end}}`)
	}
	setPassword := func(value string) {
		t.kubectl(ctx, "-n", "platform", "patch", "secret", "shop-db", "-p", `{"stringData":{"password":"`+value+`"}}`)
	}
	t.say("Waves: a password goes to the namespace canary first, where a Deployment restarts for it, and then to prod.")
	source := fixture.Secret("platform/shop-db", fixture.Map{"password": "good"}, "keyferry.io/replicate-to", "canary, prod", "keyferry.io/rollout-order", "canary")
	shop := fixture.NewDeployment(fixture.Named("Deployment", "canary/shop").Annotated("keyferry.io/restart-on-change", "true"), source)
	t.kubectl(ctx, "create", "namespace", "canary")
	t.kubectl(ctx, "create", "namespace", "prod")
	t.create(ctx, source)
	showPasswords("canary=good platform=good prod=good")
	t.step(func() error {
		_, err := t.cluster.Admin.Client.AppsV1().Deployments(shop.Namespace).Create(ctx, shop, metav1.CreateOptions{})
		return err
	})
	t.reportAvailable(ctx, shop)

	t.say("With the next value, the canary's new pod never gets ready. No pod runs here: the demo reports the Deployment's status itself.")
	setPassword("bad")
	t.show(ctx, "Warning", "RolloutHeld", "-n", "platform", "events", "--field-selector=reason=RolloutHeld", `{{range .items}}{{.reason}}{{end}}`)
	showPasswords("canary=bad platform=bad prod=good")
	t.keyferry(ctx, 0, "held (LaterWave)", "explain", "secret/shop-db", "-n", "platform")
	t.keyferry(ctx, 1, "Secret prod/shop-db", "verify", "secret/shop-db", "-n", "platform")

	t.say("keyferry rollback puts the stable value back, from the source's history. Only the canary is written to.")
	t.keyferry(ctx, 0, "Rolled back.", "rollback", "secret/shop-db", "-n", "platform", "--yes")
	showPasswords("canary=good platform=good prod=good")
	t.reportAvailable(ctx, shop)
	t.keyferry(ctx, 0, "Total: 3 current", "verify", "secret/shop-db", "-n", "platform")
}

// reportAvailable stands in for the Deployment controller and a kubelet, until keyferry has no more to do for the Deployment.
func (t *tour) reportAvailable(ctx context.Context, d *appsv1.Deployment) {
	deployments := t.cluster.Admin.Client.AppsV1().Deployments(d.Namespace)
	t.step(func() error {
		return t.daemon.Await(ctx, patience, func() error {
			present, err := deployments.Get(ctx, d.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			present.Status = appsv1.DeploymentStatus{ObservedGeneration: present.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
			if _, err := deployments.UpdateStatus(ctx, present, metav1.UpdateOptions{}); err != nil {
				return err
			}
			status, err := t.cluster.Admin.Run(ctx, "status", "-n", d.Namespace)
			if err == nil && status.ExitCode != 0 {
				return errors.New(status.Stdout)
			}
			return err
		})
	})
}
