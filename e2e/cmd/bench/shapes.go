package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

// shape is a cluster in which many objects bear on each other.
type shape struct {
	name string
	// large is the size that is compared with a tenth of it.
	large int
	// build starts the cluster. It returns the daemon's arguments, and an edit that returns once it has had its effect.
	build func(b *bench, n int) (args []string, edit func())
}

var shapes = []shape{
	{"sources of one name, over 2000 namespaces", 200, func(b *bench, n int) ([]string, func()) { return b.namesakes(n, 2000) }},
	{"namespaces, under 200 sources of one name", 2000, func(b *bench, n int) ([]string, func()) { return b.namesakes(200, n) }},
	{"links in a chain of pulls", 1000, (*bench).pullChain},
	{"sources that each name one namespace", 4000, (*bench).narrowSources},
	{"Ingresses on one host", 2000, (*bench).sharedHost},
}

// growingShapes takes the processor time of a start and an edit, after a first daemon has made the writes that were due.
func growingShapes(b *bench) {
	for _, s := range shapes {
		measure := func(n int) (cpu, peaks samples) {
			args, edit := s.build(b, n)
			b.startDaemon(args...)
			b.stopDaemon()
			for range b.runs {
				b.startDaemon(args...)
				edit()
				cpu = append(cpu, b.daemonCPU())
				peaks = append(peaks, b.stopDaemon())
			}
			return cpu, peaks
		}
		small, _ := measure(s.large / 10)
		large, peaks := measure(s.large)
		b.report(fmt.Sprintf("From %d to %d %s: processor time", s.large/10, s.large, s.name), growth(small, large), 15, "×",
			fmt.Sprintf("%.2g s to %.2g s; peak RSS %.0f MiB", small.median(), large.median(), peaks.median()))
	}
}

func (b *bench) namesakes(sources, namespaces int) (args []string, edit func()) {
	b.newCluster(namespaces)
	b.parallel(sources, func(i int) error { return b.createNamespace(fmt.Sprint("rival-", i)) })
	source := func(i int) fixture.Object {
		return fixture.Secret(fmt.Sprint("rival-", i, "/shared"), payload(kib), replicateTo, "target-*")
	}
	b.seedSecrets(sources, source)
	return nil, func() {
		b.must(b.put(source(sources - 1)))
		b.expectSum(`keyferry_blocked\{.*"TargetConflict"`, float64(sources-1))
	}
}

func (b *bench) pullChain(links int) (args []string, edit func()) {
	// The links past this many are refused.
	const served = 32
	b.newCluster(0)
	link := func(i int) fixture.Object {
		if i == 0 {
			return fixture.Secret("source/link-0", payload(kib), allowPull, "source")
		}
		return fixture.Secret(fmt.Sprint("source/link-", i), nil, allowPull, "source", pullFrom, fmt.Sprint("source/link-", i-1))
	}
	b.seedSecrets(1+links, link)
	return nil, func() {
		b.must(b.put(link(0)))
		b.expectSum("keyferry_writes_total", served)
	}
}

func (b *bench) narrowSources(n int) (args []string, edit func()) {
	b.newCluster(n)
	source := func(i int) fixture.Object {
		return fixture.Secret(fmt.Sprint("source/for-", i), payload(kib), replicateTo, target(i), "keyferry.io/replicate-as", "shared")
	}
	b.seedSecrets(n, source)
	return nil, func() { b.awaitWrites(secretsNamed("shared"), 1, func() error { return b.put(source(0)) }) }
}

// sharedHost gives each Ingress a Secret of its own. The gateway is the tests' stand-in for Kong.
func (b *bench) sharedHost(n int) (args []string, edit func()) {
	b.newCluster(n)
	_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", "manifests/kong/")
	b.must(err)
	kong := httptest.NewServer(kongtest.New())
	context.AfterFunc(b.ctx, kong.Close)
	secret := func(i int) fixture.Object { return fixture.Secret(target(i)+"/tls", certtest.NewCA().TLSData()) }
	b.seedSecrets(n, secret)
	b.parallel(n, func(i int) error {
		ingress := fixture.NewIngress(fixture.Named("Ingress", target(i)+"/web"), "kong", "tls", "shared.example.com")
		_, err := b.cluster.Admin.Client.NetworkingV1().Ingresses(target(i)).Create(b.ctx, ingress, metav1.CreateOptions{})
		return err
	})
	return []string{"--kong-admin-url=" + kong.URL, "--kong-tag=bench"}, func() {
		b.must(b.put(secret(0)))
		// The daemon compares all with the gateway every 30 seconds.
		time.Sleep(31 * time.Second)
		b.expectSum(`keyferry_blocked\{.*"GatewayConflict"`, float64(n-1))
	}
}
