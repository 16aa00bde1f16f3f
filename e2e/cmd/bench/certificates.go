package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const referrers = 1000

// renewal is a source whose change must reach many targets.
type renewal struct {
	targets targets
	// source returns it with new data each time.
	source func() fixture.Object
	// build starts a cluster that has the targets.
	build func(b *bench)
	// bare returns the bare client's write of that data to one target.
	bare func(b *bench, data fixture.Map) (write func(i int) error)
}

// compareRenewal times the daemon after a change of source, and the bare client writing the same. Every
// start of the daemon first undoes the bare client's writes, which is not timed.
func (b *bench) compareRenewal(workload string, r renewal) {
	b.onBoth(func(b *bench) {
		r.build(b)
		b.must(b.put(r.source()))
		b.startDaemon()
		b.stopDaemon()
	})
	var times comparison
	for run := range b.shortRuns() {
		daemon, bare := b.swapped(run)
		daemon.startDaemon()
		renewed := r.source()
		times.takeTurns(daemon.writing(r.targets, referrers, func() error { return daemon.put(renewed) }),
			bare.writingBare(r.targets, referrers, mostWriters, r.bare(bare, r.source().Data)))
		daemon.stopDaemon()
	}
	b.reportRatio(workload, 1.5, times)
}

func caRotation(b *bench) {
	b.compareRenewal("CA rotation to 1000 ConfigMaps", renewal{
		targets: configMapsNamed("ca"),
		source: func() fixture.Object {
			return fixture.Secret("cert-manager/service-ca-root", fixture.Map{"tls.crt": certtest.NewCA().PEM})
		},
		build: func(b *bench) {
			b.newCluster(referrers)
			b.must(b.createNamespace("cert-manager"))
			b.parallel(referrers, func(i int) error {
				return b.put(fixture.ConfigMap(target(i)+"/ca", nil, "keyferry.io/inject-ca", "true"))
			})
		},
		bare: func(b *bench, data fixture.Map) func(int) error {
			core, client := b.cluster.Keyferry.Client.CoreV1(), b.newBareClient()
			list, err := core.ConfigMaps("").List(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=ca"})
			b.must(err)
			return func(i int) error {
				configMap := &list.Items[i]
				configMap.Data, configMap.ManagedFields = fixture.Map{"ca.crt": data["tls.crt"]}, nil
				return client.put("configmaps", configMap)
			}
		},
	})
}

func routeRenewal(b *bench) {
	b.compareRenewal("Renewal to 1000 Routes", renewal{
		targets: targets{resource: fixture.Routes},
		source:  func() fixture.Object { return fixture.Secret("source/tls", certtest.NewCA().TLSData()) },
		build: func(b *bench) {
			b.newCluster(0)
			b.must(b.cluster.InstallRoutes(b.ctx))
			b.parallel(referrers, func(i int) error {
				route := fixture.NewRoute(fixture.Named("Route", "source/"+target(i)).Annotated("keyferry.io/tls-from", "tls"), fixture.Map{"termination": "edge"})
				_, err := b.cluster.Admin.Dynamic.Resource(fixture.Routes).Namespace("source").Create(b.ctx, route, metav1.CreateOptions{})
				return err
			})
		},
		bare: func(b *bench, data fixture.Map) func(int) error {
			tls, err := json.Marshal(fixture.Map{"certificate": data["tls.crt"], "key": data["tls.key"], "caCertificate": data["ca.crt"]})
			b.must(err)
			patch, client := fmt.Appendf(nil, `{"spec":{"tls":%s}}`, tls), b.newBareClient()
			return func(i int) error {
				return client.send(http.MethodPatch, "/apis/route.openshift.io/v1/namespaces/source/routes/"+target(i), string(types.MergePatchType), patch)
			}
		},
	})
}
