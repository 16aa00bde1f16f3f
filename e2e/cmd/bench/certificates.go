package main

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const referrers = 1000

// compareRenewal times the daemon after a change of source, and bare writing the same. Every
// start of the daemon first undoes the bare client's writes, which is not timed.
func (b *bench) compareRenewal(workload string, t targets, source func() fixture.Object, bare func(fixture.Map) (write func(i int) error)) {
	var times, baseline samples
	for run := range b.shortRuns() {
		inTurn(run, func() {
			b.startDaemon()
			renewed := source()
			b.timeDaemon(&times, t, referrers, func() error { return b.put(renewed) })
			b.stopDaemon()
		}, func() { b.timeBare(&baseline, t, referrers, daemonWorkers, bare(source().Data)) })
	}
	b.reportRatio(workload, 1.5, times, baseline)
}

func caRotation(b *bench) {
	b.newCluster(referrers)
	source := func() fixture.Object {
		return fixture.Secret("cert-manager/service-ca-root", fixture.Map{"tls.crt": certtest.NewCA().PEM})
	}
	b.must(b.createNamespace("cert-manager"))
	b.must(b.put(source()))
	b.parallel(referrers, func(i int) error {
		return b.put(fixture.ConfigMap(target(i)+"/ca", nil, "keyferry.io/inject-ca", "true"))
	})

	b.compareRenewal("CA rotation to 1000 ConfigMaps", configMapsNamed("ca"), source, func(data fixture.Map) func(int) error {
		core := b.cluster.Keyferry.Client.CoreV1()
		list, err := core.ConfigMaps("").List(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=ca"})
		b.must(err)
		return func(i int) error {
			configMap := &list.Items[i]
			configMap.Data, configMap.ManagedFields = fixture.Map{"ca.crt": data["tls.crt"]}, nil
			_, err := core.ConfigMaps(configMap.Namespace).Update(b.ctx, configMap, metav1.UpdateOptions{})
			return err
		}
	})
}

func routeRenewal(b *bench) {
	b.newCluster(0)
	b.must(b.cluster.InstallRoutes(b.ctx))
	source := func() fixture.Object { return fixture.Secret("source/tls", certtest.NewCA().TLSData()) }
	b.must(b.put(source()))
	b.parallel(referrers, func(i int) error {
		route := fixture.NewRoute(fixture.Named("Route", "source/"+target(i)).Annotated("keyferry.io/tls-from", "tls"), fixture.Map{"termination": "edge"})
		_, err := b.cluster.Admin.Dynamic.Resource(fixture.Routes).Namespace("source").Create(b.ctx, route, metav1.CreateOptions{})
		return err
	})

	b.compareRenewal("Renewal to 1000 Routes", targets{resource: fixture.Routes}, source, func(data fixture.Map) func(int) error {
		tls, err := json.Marshal(fixture.Map{"certificate": data["tls.crt"], "key": data["tls.key"], "caCertificate": data["ca.crt"]})
		b.must(err)
		patch, routes := fmt.Appendf(nil, `{"spec":{"tls":%s}}`, tls), b.cluster.Keyferry.Dynamic.Resource(fixture.Routes).Namespace("source")
		return func(i int) error {
			_, err := routes.Patch(b.ctx, target(i), types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		}
	})
}
