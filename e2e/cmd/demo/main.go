// The demo shows keyferry on a control plane of its own, and checks what it shows.
// With -keep it leaves that cluster and the daemon running instead.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

func main() {
	keep := flag.Bool("keep", false, "run the cluster and the daemon until interrupted; further arguments go to the daemon")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	fmt.Println("Starting etcd and kube-apiserver on loopback, and applying manifests/ ...")
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer c.Stop()
	if err := c.InstallRoutes(ctx); err != nil {
		return err
	}
	if !keep {
		return (&tour{cluster: c}).run(ctx)
	}

	daemon, err := c.Keyferry.WithFlags(cluster.SingleTeam, "--leader-elect").StartDaemon(ctx, flag.Args()...)
	if err != nil {
		return err
	}
	defer daemon.Kill()
	fmt.Printf(`
keyferry is running. In another terminal:

  export KUBECONFIG=%s
  alias kubectl=%s   # if you have none
  kubectl apply -f manifests/examples/
  bin/keyferry status
  curl http://%s/metrics

Ctrl-C stops it and removes the cluster. Its log follows.

`, c.Admin.Kubeconfig, c.KubectlPath(), daemon.MetricsAddress)
	return daemon.Follow(ctx, os.Stdout)
}
