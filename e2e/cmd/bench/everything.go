package main

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

// chartLimit is the memory limit of the chart and the manifests in MiB, from which they set GOMEMLIMIT.
const chartLimit = 256

// everyQueue has the first daemon do all the work. The others start over the result, and each sees the API server restart.
func everyQueue(b *bench) {
	const namespaces, workloads, built = 2000, 5000, 1000
	b.newCluster(namespaces)
	b.seedCopies(namespaces)
	for _, queue := range []string{"restart", "servingcert", "cabundle", "serviceaccount", "kong"} {
		_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", "manifests/"+queue+"/")
		b.must(err)
	}
	b.must(b.cluster.InstallRoutes(b.ctx))
	b.must(errors.Join(b.put(fixture.Secret("source/db", payload(64), "keyferry.io/allow-pull", "target-*")), b.put(fixture.RegistrySecret("source/registry"))))
	b.parallel(workloads, func(i int) error {
		o := fixture.Named("Deployment", fmt.Sprint(target(i%namespaces), "/app-", i)).Annotated("keyferry.io/restart-on-change", "true")
		d := newRealisticDeployment(o, fixture.Named("Secret", fmt.Sprint("shared-", i%sourceCount)))
		_, err := b.cluster.Admin.Client.AppsV1().Deployments(o.Namespace).Create(b.ctx, d, metav1.CreateOptions{})
		return err
	})
	b.parallel(built, func(i int) error {
		return errors.Join(b.createService(fixture.Named("Service", target(i)+"/web").Annotated("keyferry.io/serving-cert", "web-tls")),
			b.put(fixture.Secret(target(i)+"/url", nil, "keyferry.io/pull-from", "db=source/db", "keyferry.io/template", "url: postgres://app:$(db.value|url)@db/"+target(i))))
	})
	kong := httptest.NewServer(kongtest.New())
	defer kong.Close()
	args := []string{
		"--controllers=*,cabundle,restart,servingcert", "--create-ca", "--ca-namespace=source", "--attach-pull-secrets=source/registry", "--kong-admin-url=" + kong.URL, "--kong-tag=bench",
	}
	b.cluster.Keyferry = b.cluster.Keyferry.WithEnv(fmt.Sprint("GOMEMLIMIT=", chartLimit, "MiB"))

	b.startDaemon(args...)
	b.expectSum(`keyferry_writes_total\{queue="(?:propagation|servingcert)"`, 2*built+1)
	b.expectSum(`keyferry_writes_total\{queue="restart",verb="patch"`, workloads)
	peaks, writes := samples{b.stopDaemon()}, samples{}
	for range b.runs {
		b.startDaemon(args...)
		b.expireWatches()
		// The copy of this change shows that the second list has ended. It is the one write that is not counted below.
		b.awaitWrites(secretsNamed(otherName), 1, b.changeOtherSource)
		// This is longer than any delay before a write.
		time.Sleep(15 * time.Second)
		made, _ := b.requests()
		writes, peaks = append(writes, made-1), append(peaks, b.stopDaemon())
	}
	b.report("Every queue: 100,000 copies, 5000 workloads, 1000 certificates and 1000 templates", slices.Max(peaks), chartLimit, " MiB",
		fmt.Sprintf("the highest peak RSS; %.0f MiB while it did the work, and %.0f MiB over a start and an API server restart", peaks[0], peaks[1:].median()))
	b.report("The same: writes at rest", slices.Max(writes), 0, "", "the worst run")
}
