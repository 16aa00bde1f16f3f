package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	pullFrom  = "keyferry.io/pull-from"
	allowPull = "keyferry.io/allow-pull"
	// servedWithin is in seconds.
	servedWithin = 2
)

// besideTenant has the namespace "tenant" write n objects one after the other, and then restarts the daemon over
// them. Another source changes all the while. check shows that the daemon did the tenant's work.
func (b *bench) besideTenant(workload string, n int, object func(i int) fixture.Object, check func()) {
	b.newCluster(1000)
	b.must(b.createNamespace("tenant"))
	var peaks, waits samples
	for range b.runs {
		b.startDaemon()
		wait := b.longestWaitDuring(func() {
			for i := range n {
				b.must(b.put(object(i)))
			}
		})
		check()
		peak := b.stopDaemon()
		b.startBusyDaemon()
		waits = append(waits, max(wait, b.longestWaitDuring(func() {})))
		peaks = append(peaks, max(peak, b.stopDaemon()))
		b.must(b.cluster.Erase(b.ctx, "secrets", "tenant"))
		b.awaitWatchCaches()
	}
	b.reportPeak(workload, memoryLimit, peaks)
	b.report("Another source meanwhile", waits.median(), servedWithin, " s", fmt.Sprintf("the longest wait of a run; at most %.2g s", slices.Max(waits)))
}

// longestWaitDuring changes the other source again and again, until work has returned and the daemon's queues are empty.
func (b *bench) longestWaitDuring(work func()) (longest float64) {
	copies, done := b.watchFor(secretsNamed(otherName)), make(chan struct{})
	defer copies.stop()
	go func() {
		defer close(done)
		work()
		b.must(b.daemon.Idle(b.ctx))
	}()
	for {
		longest = max(longest, copies.time(1, b.changeOtherSource))
		select {
		case <-done:
			return longest
		// Idle needs a pause of this length.
		case <-time.After(time.Second):
		}
	}
}

func largePulls(b *bench) {
	const sources = 300
	b.besideTenant("300 distinct sources of 1 MB, each pulled", 2*sources, func(i int) fixture.Object {
		if i < sources {
			return fixture.Secret(fmt.Sprint("tenant/source-", i), payload(1000*kib), allowPull, "tenant")
		}
		return fixture.Secret(fmt.Sprint("tenant/target-", i), nil, pullFrom, fmt.Sprint("tenant/source-", i-sources))
	}, func() { b.expectSum(`keyferry_writes_total\{queue="propagation"`, sources) })
}

// costlyAnnotations tries each way to spend an object's whole allowance. All select nothing, and differ from object to object.
func costlyAnnotations(b *bench) {
	name := func(length int) string { return strings.ToLower(randomText(length)) }
	list := func(n int, item func() string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = item()
		}
		return strings.Join(items, ",")
	}
	for _, costly := range []struct {
		what, annotation string
		value            func() string
	}{
		{"names", replicateTo, func() string { return list(7000, func() string { return name(7) }) }},
		{"globs", replicateTo, func() string {
			return list(100, func() string { return "*" + strings.Repeat("[^"+name(1)+"]*", 7) + name(4) })
		}},
		{"regular expressions", "replicator.v1.mittwald.de/replicate-to", func() string { return "(.?){240}" + name(20) }},
	} {
		b.besideTenant("1000 objects with the costliest "+costly.what, 1000, func(i int) fixture.Object {
			// White space fills the annotations up to the API server's limit.
			value := costly.value()
			return fixture.Secret(fmt.Sprint("tenant/costly-", i), payload(kib), costly.annotation, value+strings.Repeat(" ", 255*kib-len(value)))
		}, func() { b.expectSum(`keyferry_blocked\{.*"InvalidAnnotation"`, 0) })
	}
}

func hangingWebhook(b *bench) {
	const copies, hanging = 1000, 100
	b.newCluster(copies)
	b.parallel(hanging, func(i int) error {
		return fixture.Named("Namespace", fmt.Sprint("hanging-", i)).Labelled("hangs", "").Create(b.ctx, b.cluster.Admin.Client)
	})
	webhook, err := b.cluster.AddWebhook(b.ctx, "hangs", cluster.Hang)
	b.must(err)
	defer webhook.Close()
	defer webhook.CloseClientConnections()
	stuck := fixture.Secret("source/stuck", payload(4*kib), replicateTo, "hanging-*")
	b.startDaemon()
	b.awaitWrites(secretsNamed(wideName), copies, b.changeWideSource)
	var usual, disturbed samples
	for range b.runs {
		b.must(b.daemon.Idle(b.ctx))
		usual = append(usual, b.timeWrites(secretsNamed(wideName), b.changeWideSource))
		b.must(b.put(stuck))
		disturbed = append(disturbed, b.timeWrites(secretsNamed(wideName), b.changeWideSource))
		b.must(b.daemon.Stop())
		b.must(b.cluster.Admin.Client.CoreV1().Secrets(stuck.Namespace).Delete(b.ctx, stuck.Name, metav1.DeleteOptions{}))
		b.startDaemon()
		// Copies of the stuck source would be deleted now.
		b.expectSum("keyferry_pending_deletions", 0)
	}
	b.report("A rotation of 1000 beside 100 targets whose webhook hangs", disturbed.over(usual).mean(), 2, "×",
		fmt.Sprintf("%.3g s; usually %.3g s", disturbed.median(), usual.median()))
}
