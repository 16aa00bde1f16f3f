package main

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	crdCount = 500
	// One CRD in this many has a conversion webhook, and asks for a bundle.
	crdsPerWebhook = 10
)

// largeCRDs compares the peak of the cabundle queue over a start and a rotation, with and without the CRDs.
func largeCRDs(b *bench) {
	b.newCluster(0)
	_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", "manifests/cabundle/")
	b.must(err)
	source := fixture.Secret("source/ca", nil, "keyferry.io/allow-inject", "/*")
	crds := targets{resource: fixture.WithCABundles["CustomResourceDefinition"]}
	peaks := func(n int) (peaks samples) {
		for range b.runs {
			b.startDaemon("--controllers=*,cabundle")
			b.awaitWrites(crds, n, func() error { return b.put(source.Holding(fixture.Map{"ca.crt": certtest.NewCA().PEM})) })
			peaks = append(peaks, b.stopDaemon())
		}
		return peaks
	}
	without := peaks(0).median()
	b.parallel(crdCount, b.createCRD)
	with := peaks(crdCount / crdsPerWebhook)
	b.report("500 CRDs of 200 KB, added to the peak", with.median()-without, 16, " MiB",
		fmt.Sprintf("%.0f to %.0f MiB, against %.0f MiB without them", slices.Min(with), slices.Max(with), without))
}

// createCRD makes one with a thousand fields. It is not served, so the API server never calls its webhook.
func (b *bench) createCRD(i int) error {
	fields := make([]string, 1000)
	for j := range fields {
		fields[j] = fmt.Sprintf(`"field%d":{"type":"string","description":%q}`, j, randomText(156))
	}
	var annotations, conversion string
	if i%crdsPerWebhook == 0 {
		annotations = `"keyferry.io/inject-ca-from":"source/ca"`
		conversion = `"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://127.0.0.1:1"}}},`
	}
	crd := &unstructured.Unstructured{}
	if err := crd.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",
		"metadata":{"name":"things.g%[1]d.example.com","annotations":{%[2]s}},
		"spec":{"group":"g%[1]d.example.com","scope":"Cluster","names":{"plural":"things","kind":"Thing"},%[3]s
		"versions":[{"name":"v1","served":false,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{%[4]s}}}}]}}`,
		i, annotations, conversion, strings.Join(fields, ","))); err != nil {
		return err
	}
	_, err := b.cluster.Admin.Dynamic.Resource(fixture.WithCABundles[crd.GetKind()]).Create(b.ctx, crd, metav1.CreateOptions{})
	return err
}
