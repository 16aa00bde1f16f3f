package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const patience = 30 * time.Second

// tour tells the story. After a step has failed, the others do nothing.
type tour struct {
	cluster *cluster.Cluster
	daemon  *cluster.Daemon
	err     error
}

func (t *tour) run(ctx context.Context) error {
	t.say("The examples are applied, with two generated certificates. status tells what keyferry would do.")
	t.kubectl(ctx, "apply", "-f", "manifests/examples/", "-f", "manifests/examples/openshift/")
	t.kubectl(ctx, "create", "namespace", "cert-manager")
	serviceCA, issuer := certtest.NewCA(), certtest.NewCA()
	wildcard := fixture.Secret("platform/wildcard", issuer.TLSData(), "keyferry.io/replicate-to", "team-*", "keyferry.io/allow-inject", "platform/trust")
	t.create(ctx, wildcard)
	t.create(ctx, fixture.Secret("cert-manager/service-ca-root", fixture.Map{"tls.crt": serviceCA.PEM}))
	t.step(func() error { return t.install(ctx) })
	t.keyferry(ctx, 1, "create", "status")
	if t.err != nil {
		return t.err
	}

	t.say("The daemon starts, with the shipped ServiceAccount's token, --source-namespaces=platform,payments and restarts on, and the Secret is copied.")
	t.daemon, t.err = t.cluster.Keyferry.WithFlags(daemonFlags...).StartDaemon(ctx)
	if t.err != nil {
		return t.err
	}
	defer t.daemon.Kill()
	t.showTokens(ctx, "platform=example-token team-a=example-token team-b=example-token")

	t.say("It is rotated.")
	t.kubectl(ctx, "-n", "platform", "patch", "secret", "api-token", "-p", `{"stringData":{"token":"rotated"}}`)
	t.showTokens(ctx, "platform=rotated team-a=rotated team-b=rotated")

	t.say("One copy is edited and one deleted. Both are repaired.")
	t.kubectl(ctx, "-n", "team-a", "patch", "secret", "api-token", "-p", `{"stringData":{"token":"edited"}}`)
	t.kubectl(ctx, "-n", "team-b", "delete", "secret", "api-token", "--wait=false")
	t.showTokens(ctx, "platform=rotated team-a=rotated team-b=rotated")

	t.say("The list is narrowed, and the copy that is no longer wanted is cleaned up.")
	t.kubectl(ctx, "-n", "platform", "annotate", "--overwrite", "secret", "api-token", "keyferry.io/replicate-to=team-a")
	t.showTokens(ctx, "platform=rotated team-a=rotated")

	t.say("A tenant tries to push. Neither the operator nor the target has consented, so nothing is copied.")
	t.create(ctx, fixture.Secret("team-b/gift", fixture.Map{"k": "v"}, "keyferry.io/replicate-to", "team-a"))
	t.keyferry(ctx, 1, "PushRefused", "status", "-n", "team-b")
	t.say("team-a invites it, and gets the copy. access says what team-a has, what it may ask for, and who may push into it.")
	t.kubectl(ctx, "annotate", "namespace", "team-a", "keyferry.io/accept-from=*,team-b")
	t.show(ctx, "team-a/gift", "v", "-n", "team-a", "secret/gift", `{{base64decode .data.k}}`)
	t.keyferry(ctx, 0, "push into team-a", "access", "--to", "team-a")

	t.say("Propagation: team-a pulled two keys with the source's consent, and kept its own.")
	t.show(ctx, "team-a/app-database", "DB_NAME=orders DB_PASSWORD=example-password DB_USER=app",
		"-n", "team-a", "secret/app-database", `{{range $key, $value := .data}}{{$key}}={{base64decode $value}} {{end}}`)

	t.say("Injection: one ConfigMap has the service CA, and another takes the wildcard's CA to every team.")
	t.show(ctx, "team-a/service-ca", serviceCA.PEM, "-n", "team-a", "configmap/service-ca", `{{index .data "ca.crt"}}`)
	t.show(ctx, "team-b/trust", issuer.PEM, "-n", "team-b", "configmap/trust", `{{index .data "ca.crt"}}`)

	t.say("Routes: one takes its certificate from team-a's copy of the wildcard.")
	t.show(ctx, "team-a/shop", wildcard.Data["tls.crt"], "-n", "team-a", "route/shop", `{{.spec.tls.certificate}}`)

	t.say("explain shows every place that the wildcard goes, and why a namespace does not get a Secret.")
	t.keyferry(ctx, 0, "  Route team-a/shop", "explain", "secret/wildcard", "-n", "platform")
	t.keyferry(ctx, 0, "no item of keyferry.io/replicate-to selects", "explain", "secret/api-token", "-n", "platform", "--to", "team-b")

	t.say("status -f shows what applying the example again would do, and writes nothing.")
	t.keyferry(ctx, 0, "Total: 1 create, 1 update", "status", "-f", "manifests/examples/replication.yaml")

	t.showBrake(ctx)
	t.showWaves(ctx)

	t.say("Nothing is left to do, and the queues have counted the work.")
	t.step(func() error { return t.daemon.Idle(ctx) })
	t.keyferry(ctx, 0, "in-sync", "status")
	t.metrics(ctx)
	t.step(t.daemon.Stop)
	t.showFleet(ctx)
	t.say("All of that was checked. The clusters are stopped and removed.")
	return t.err
}

func (t *tour) step(do func() error) {
	if t.err == nil {
		t.err = do()
	}
}

func (t *tour) say(text string) {
	t.step(func() error {
		_, err := fmt.Printf("\n# %s\n", text)
		return err
	})
}

func (t *tour) kubectl(ctx context.Context, args ...string) {
	t.step(func() error {
		fmt.Println("$ kubectl", regexp.MustCompile(`\{.*\}`).ReplaceAllString(strings.Join(args, " "), "'$0'"))
		_, err := t.cluster.Kubectl(ctx, args...)
		return err
	})
}

func (t *tour) create(ctx context.Context, secret fixture.Object) {
	t.step(func() error { return secret.Put(ctx, t.cluster.Admin.Client) })
}

func (t *tour) showTokens(ctx context.Context, want string) {
	t.show(ctx, "api-token", want, "secrets", "--all-namespaces", "--field-selector=metadata.name=api-token",
		`{{range .items}}{{.metadata.namespace}}={{base64decode .data.token}} {{end}}`)
}

// show waits until kubectl get, whose last argument is a template, prints what is wanted.
func (t *tour) show(ctx context.Context, label, want string, args ...string) {
	last := len(args) - 1
	args = append([]string{"get", "--output=go-template=" + args[last]}, args[:last]...)
	t.step(func() error {
		return t.daemon.Await(ctx, patience, func() error {
			got, err := t.cluster.Kubectl(ctx, args...)
			if err != nil {
				return err
			}
			got = strings.TrimSpace(got)
			if got != strings.TrimSpace(want) {
				return fmt.Errorf("%s is %q, not %q", label, got, want)
			}
			_, err = fmt.Printf("  %s: %.90s\n", label, strings.ReplaceAll(got, "\n", " "))
			return err
		})
	})
}

// keyferry runs a command as the administrator, and checks its exit code and a part of its output.
func (t *tour) keyferry(ctx context.Context, wantCode int, wantText, command string, args ...string) {
	t.step(func() error {
		result, err := t.cluster.Admin.Run(ctx, command, args...)
		fmt.Printf("$ keyferry %s\n%s%s(exit code %d)\n", strings.Join(append([]string{command}, args...), " "), result.Stderr, result.Stdout, result.ExitCode)
		if err == nil && (result.ExitCode != wantCode || !strings.Contains(result.Stdout, wantText)) {
			return fmt.Errorf("%s should have printed %q and exited with %d", command, wantText, wantCode)
		}
		return err
	})
}

func (t *tour) metrics(ctx context.Context) {
	t.step(func() error {
		text, err := t.daemon.Metrics(ctx)
		series := regexp.MustCompile(`(?m)^(workqueue_(depth|adds_total)|keyferry_writes_total)\{.*$`).FindAllString(text, -1)
		fmt.Printf("$ curl http://%s/metrics\n%s\n", t.daemon.MetricsAddress, strings.Join(series, "\n"))
		if err == nil && !strings.Contains(text, `keyferry_writes_total{queue="replication",verb="delete"} 1`+"\n") {
			return errors.New("the metrics do not count the one delete")
		}
		return err
	})
}
