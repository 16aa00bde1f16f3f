package main

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// idleDeployments compares the peak of the restart queue over a start, with and without Deployments that have not opted in.
func idleDeployments(b *bench) {
	const count, namespaces = 5000, 100
	b.newCluster(namespaces)
	_, err := b.cluster.Kubectl(b.ctx, "apply", "-f", "manifests/restart/")
	b.must(err)
	b.reportAddedPeak("5000 Deployments that have not opted in, added to the peak", 16, []string{"--controllers=*,restart"}, func() {
		b.parallel(count, func(i int) error {
			// kubectl's annotation holds the whole object once more.
			o := fixture.Named("Deployment", fmt.Sprint(target(i%namespaces), "/app-", i)).Annotated(corev1.LastAppliedConfigAnnotation, randomText(3*kib))
			d := newRealisticDeployment(o, fixture.Named("Secret", "app"), fixture.Named("ConfigMap", "app"))
			_, err := b.cluster.Admin.Client.AppsV1().Deployments(o.Namespace).Create(b.ctx, d, metav1.CreateOptions{})
			return err
		})
	})
}

// newRealisticDeployment has twenty variables, which give it about the size of a real one.
func newRealisticDeployment(o fixture.Object, from ...fixture.Object) *appsv1.Deployment {
	d := fixture.NewDeployment(o, from...)
	container := &d.Spec.Template.Spec.Containers[0]
	for i := range 20 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("VAR_", i), Value: randomText(40)})
	}
	return d
}
