package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	toClusters = "keyferry.io/replicate-to-clusters"
	asHub      = "--controllers=*,clusters"
)

// addCluster applies what keyferry cluster manifest prints.
func (b *bench) addCluster(name string) {
	manifest, err := b.cluster.Admin.Run(b.ctx, "cluster", "manifest", name, "--accept-from=source")
	b.must(err)
	_, err = b.cluster.Pipe(b.ctx, manifest.Stdout, "apply", "-f", "-")
	b.must(err)
}

func (b *bench) apply(folder string) {
	_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", folder)
	b.must(err)
}

// acrossClusters times a change on the hub up to the last copy in the spoke, and the same change to a source of the spoke's own.
func acrossClusters(b *bench) {
	b.newCluster(rotated)
	hub := b.twin
	hub.newCluster(0)
	hub.apply("manifests/clusters/")
	hub.addCluster("cluster-0")
	hub.startDaemon(asHub)
	account, err := hub.cluster.ServiceAccount(b.ctx, "cluster-0", fleet.LeaseName)
	b.must(err)
	b.apply("manifests/hub/")
	b.must(b.createNamespace("keyferry-hub"))
	b.startDaemon("--hub-kubeconfig=" + account.Kubeconfig)

	rotate := func(on *bench, name string, annotations ...string) float64 {
		source := fixture.Secret("source/"+name, payload(4*kib), replicateTo, "target-*").Annotated(annotations...)
		seconds := b.timeWrites(secretsNamed(name), func() error { return on.put(source) })
		// The spoke surveys the copies and checks its Pods afterwards, which must not slow the next turn.
		time.Sleep(3 * time.Second)
		b.must(b.daemon.Idle(b.ctx))
		return seconds
	}
	rotate(hub, "far", toClusters, "cluster-*")
	rotate(b, "near")
	var far, near samples
	for run := range 2 * b.runs {
		alternate(run, func() { far = append(far, rotate(hub, "far", toClusters, "cluster-*")) }, func() { near = append(near, rotate(b, "near")) })
	}
	ratios := far.over(near)
	b.report("From the hub to 1000 namespaces of a spoke, against within that cluster", ratios.mean(), 2, "×", ratios.spread())
}

// manySpokes runs a hub for spokes that are goroutines of the benchmark.
func manySpokes(b *bench) {
	const spokes, sources = 1000, 20
	b.newCluster(0)
	b.apply("manifests/clusters/")
	name := func(i int) string { return fmt.Sprintf("cluster-%04d", i) }
	b.parallel(spokes, func(i int) error {
		namespace := fixture.Named("Namespace", name(i)).Annotated("keyferry.io/cluster", "true", "keyferry.io/accept-from", "source")
		err := namespace.Create(b.ctx, b.cluster.Admin.Client)
		if err == nil {
			// The label gives it managedFields, which a real spoke would see to.
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: fleet.LeaseName, Labels: fixture.Map{"simulated": "true"}}}
			_, err = b.cluster.Admin.Client.CoordinationV1().Leases(name(i)).Create(b.ctx, lease, metav1.CreateOptions{})
		}
		return err
	})
	b.startDaemon(asHub)
	put := func(i int) error {
		return b.put(fixture.Secret(fmt.Sprint("source/s-", i), payload(4*kib), toClusters, "cluster-*", replicateTo, "team-*", rolloutOrder, "cluster-000*", rolloutSoak, "0s"))
	}
	for i := range sources {
		b.awaitWrites(secretsNamed(fmt.Sprint("s-", i)), spokes, func() error { return put(i) })
	}
	ctx, stop := context.WithCancel(b.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var reports atomic.Int64
	for i := range spokes {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) { b.actAsSpoke(ctx, name(i), &reports) }, time.Second)
		})
	}
	// This value reaches the last cluster only by the reports of the first ten.
	b.awaitWrites(secretsNamed("s-0"), spokes, func() error { return put(0) })
	b.must(wait.PollUntilContextTimeout(b.ctx, 5*time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		list, err := b.cluster.Admin.Run(ctx, "cluster", "list")
		return list.ExitCode == 0, err
	}))
	time.Sleep(20 * time.Second)
	writes := func() float64 {
		sum, err := b.daemon.Sum(b.ctx, "keyferry_writes_total")
		b.must(err)
		return sum
	}
	before, reportsBefore := writes(), reports.Load()
	time.Sleep(fleet.RenewalPeriod)
	b.report("A hub with 1000 spokes and 20 sources: writes at rest", writes()-before, 0, "", fmt.Sprintf("in a minute with %d reports", reports.Load()-reportsBefore))
	b.report("The same: peak memory", b.stopDaemon(), 128, " MiB", "through the first delivery and a rotation in waves")
}

// actAsSpoke holds a spoke's two watches, and reports each copy as done: a second after a change, and else once a minute. It returns at the first error.
func (b *bench) actAsSpoke(ctx context.Context, name string, reports *atomic.Int64) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := b.cluster.Admin.Client
	secrets, err := client.CoreV1().Secrets(name).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return
	}
	if _, err := client.CoreV1().ConfigMaps(name).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"}); err != nil {
		return
	}
	report, due := fleet.Report{Cluster: name, Keyferry: "bench", Entries: map[fleet.Name]fleet.Entry{}}, time.NewTimer(time.Second)
	for leases := client.CoordinationV1().Leases(name); ; {
		select {
		case event := <-secrets.ResultChan():
			secret, isSecret := event.Object.(*corev1.Secret)
			if !isSecret {
				return
			}
			report.Entries[fleet.Name("secret/"+secret.Name)] = fleet.Entry{
				UID: secret.UID, Version: secret.ResourceVersion, Tokens: []string{string(secret.UID[:16])}, Progress: fleet.Progress{State: fleet.Done, Targets: 10}, Pods: &fleet.Pods{},
			}
			due.Reset(time.Second)
		case <-due.C:
			lease, err := leases.Get(ctx, fleet.LeaseName, metav1.GetOptions{})
			if err != nil {
				return
			}
			lease.Annotations, lease.Spec.RenewTime = fixture.Map{"state.keyferry.io/report": report.Encode()}, new(metav1.NowMicro())
			if _, err := leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: fleet.SpokeManager}); err != nil {
				return
			}
			reports.Add(1)
			due.Reset(wait.Jitter(fleet.RenewalPeriod, 0.1))
		}
	}
}
