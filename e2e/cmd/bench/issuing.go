package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

var issuingArgs = []string{"--controllers=*,servingcert", "--ca-namespace=source"}

func (b *bench) newIssuingCluster(namespaces int) {
	b.newCluster(namespaces)
	_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", "manifests/servingcert/")
	b.must(err)
}

func (b *bench) createService(o fixture.Object) error {
	spec := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: fixture.Map{"app": o.Name}, Ports: []corev1.ServicePort{{Name: "https", Port: 443}}}
	_, err := b.cluster.Admin.Client.CoreV1().Services(o.Namespace).Create(b.ctx, &corev1.Service{ObjectMeta: o.ObjectMeta, Spec: spec}, metav1.CreateOptions{})
	return err
}

// issuing times the certificates of Services that wait for the CA, from the moment at which it is created.
func issuing(b *bench) {
	const name = "web-tls"
	var issued *corev1.SecretList
	b.onBoth(func(b *bench) {
		b.newIssuingCluster(referrers)
		b.parallel(referrers, func(i int) error {
			return b.createService(fixture.Named("Service", target(i)+"/web").Annotated("keyferry.io/serving-cert", name))
		})
		// This warms the server up, and gives the bare client what to write.
		b.startIssuing(name).work()
		b.stopDaemon()
		var err error
		issued, err = b.cluster.Admin.Client.CoreV1().Secrets("").List(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		b.must(err)
		b.eraseSecrets()
	})
	var rewrites samples
	for _, y := range []yardstick{bareYardstick, clientGoYardstick} {
		var times comparison
		for run := range b.shortRuns() {
			daemon, bare := b.swapped(run)
			client := y.clientOf(bare)
			times.takeTurns(daemon.startIssuing(name), bare.writingBare(secretsNamed(name), referrers, mostWriters, func(i int) error {
				secret := issued.Items[i].DeepCopy()
				secret.UID, secret.ResourceVersion, secret.ManagedFields = "", "", nil
				return client.create(secret)
			}))
			daemon.stopDaemon()
			daemon.startDaemon(issuingArgs...)
			writes, _ := daemon.requests()
			rewrites = append(rewrites, writes)
			daemon.stopDaemon()
			b.onBoth((*bench).eraseSecrets)
		}
		b.reportAgainst(y, "Certificates for 1000 Services", 1.5, times)
	}
	b.report("A new leader over those: writes", slices.Max(rewrites), 0, "", "the worst run")
	b.reportRenewals(name)
}

// startIssuing starts a daemon, and returns the side that gives it a CA.
func (b *bench) startIssuing(name string) side {
	root := certtest.NewCA()
	b.startDaemon(issuingArgs...)
	return b.writing(secretsNamed(name), referrers, func() error {
		return b.put(fixture.Secret("source/service-ca-root", fixture.Map{"tls.crt": root.PEM, "tls.key": root.KeyPEM}))
	})
}

// reportRenewals finds the busiest hour among the renewals of certificates that were issued together.
func (b *bench) reportRenewals(name string) {
	b.startDaemon(append(issuingArgs, "--create-ca", "--metrics-object-names")...)
	b.expectSum(`keyferry_writes_total\{queue="servingcert"`, referrers+1)
	metrics, err := b.daemon.Metrics(b.ctx)
	b.must(err)
	perHour := map[int]float64{}
	for _, series := range regexp.MustCompile(`(?m)^keyferry_certificate_renewal_timestamp_seconds\{name="`+name+`".* (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		due, err := strconv.ParseFloat(series[1], 64)
		b.must(err)
		perHour[int(due/3600)]++
	}
	b.report("Most of those that are renewed in one hour", slices.Max(slices.Collect(maps.Values(perHour))), referrers/20, "", fmt.Sprintf("they are spread over %d hours", len(perHour)))
}

// idleServices compares the peak of the servingcert queue over a start, with and without Services that ask for nothing.
func idleServices(b *bench) {
	const count, namespaces = 5000, 100
	b.newIssuingCluster(namespaces)
	b.reportAddedPeak("5000 Services that ask for nothing, added to the peak", 8, append(issuingArgs, "--create-ca"), func() {
		b.parallel(count, func(i int) error {
			return b.createService(fixture.Named("Service", fmt.Sprint(target(i%namespaces), "/app-", i)).Annotated(corev1.LastAppliedConfigAnnotation, randomText(kib/2)))
		})
	})
}
