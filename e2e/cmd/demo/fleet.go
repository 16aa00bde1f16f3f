package main

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// showFleet makes the cluster a hub, and starts a second control plane as its spoke.
func (t *tour) showFleet(ctx context.Context) {
	const name = "cluster-eu-1"
	hubFlags := append(slices.Clone(daemonFlags), "--controllers=*,restart,clusters")
	t.say("A second cluster joins. It gets a namespace on this one, and a credential that reads only that.")
	spoke := &tour{}
	t.kubectl(ctx, "apply", "-f", "manifests/clusters/")
	t.step(func() (err error) {
		if spoke.cluster, err = cluster.Start(ctx, cluster.Options{}); err != nil {
			return err
		}
		t.daemon, err = t.cluster.Keyferry.StartDaemon(ctx, hubFlags...)
		return err
	})
	if spoke.cluster != nil {
		defer spoke.cluster.Stop()
	}
	if t.err != nil {
		return
	}
	defer t.daemon.Kill()
	spoke.kubectl(ctx, "apply", "-f", "manifests/hub/")
	spoke.kubectl(ctx, "create", "namespace", "keyferry-hub")
	spoke.kubectl(ctx, "create", "namespace", "team-eu")
	t.step(func() (err error) {
		if spoke.daemon, err = t.join(ctx, spoke.cluster, name); err != nil {
			return err
		}
		return spoke.err
	})
	if spoke.daemon != nil {
		defer spoke.daemon.Kill()
	}
	showPassword := func(want string) {
		t.step(func() error {
			spoke.show(ctx, "password in the second cluster", want, "-n", "team-eu", "secret", "fleet-db", "{{base64decode .data.password}}")
			return spoke.err
		})
	}
	t.create(ctx, fixture.Secret("platform/fleet-db", fixture.Map{"password": "first"}, "keyferry.io/replicate-to-clusters", "cluster-*", "keyferry.io/replicate-to", "team-eu"))
	showPassword("first")
	t.say("A rotation on the hub reaches it, and verify on the hub goes by its report.")
	t.kubectl(ctx, "-n", "platform", "patch", "secret", "fleet-db", "-p", `{"stringData":{"password":"second"}}`)
	showPassword("second")
	t.keyferry(ctx, 0, "in cluster "+name, "verify", "secret/fleet-db", "-n", "platform", "--all", "--wait=1m", "--controllers=*,clusters")
	t.keyferry(ctx, 0, "1 done", "cluster", "list")
}

// join applies the cluster's manifest on the hub, and starts the spoke's daemon with the account that this makes.
func (t *tour) join(ctx context.Context, spoke *cluster.Cluster, name string) (*cluster.Daemon, error) {
	manifest, err := t.cluster.Admin.Run(ctx, "cluster", "manifest", name, "--accept-from=platform")
	if err != nil {
		return nil, err
	}
	if _, err := t.cluster.Pipe(ctx, manifest.Stdout, "apply", "-f", "-"); err != nil {
		return nil, err
	}
	account, err := t.cluster.ServiceAccount(ctx, name, "keyferry-cluster")
	if err != nil {
		return nil, err
	}
	return spoke.Keyferry.StartDaemon(ctx, "--hub-kubeconfig="+account.Kubeconfig)
}
