// Package workloads watches Deployments, StatefulSets and DaemonSets. One that has not opted in keeps only its identity.
package workloads

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// pageSize is between those of other kinds, because a pod template can be large.
const pageSize = 50

// templateHashSize is in bytes. It only tells the templates of one workload apart.
const templateHashSize = 5

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	factory.Identity
	// Rules is nil for a workload that keyferry has nothing to do with.
	Rules *annotations.WorkloadRules
	// Pods is nil if Rules is.
	Pods *Pods
}

// Pods is what keyferry needs of a workload's template and status.
type Pods struct {
	// Uses is nil unless the workload asks to be restarted and is within the limits.
	Uses Uses
	// Template is a short hash of the pod template.
	Template string
	// RestartedAt is the time in the template's annotations, or zero.
	RestartedAt time.Time
	Progress
}

// Watch returns the cache of all three kinds.
func Watch(f *factory.Factory, dialects annotations.Dialects) factory.Informers[*Workload] {
	apps := f.Client.AppsV1()
	return factory.Informers[*Workload]{
		object.Deployment: factory.Inform(f, factory.NewResource("deployments", &appsv1.Deployment{}, apps.Deployments, pageSize),
			func(raw *appsv1.Deployment) *Workload {
				return slimWorkload(dialects, object.Deployment, &raw.ObjectMeta, &raw.Spec.Template, progressOfDeployment(raw))
			}),
		object.StatefulSet: factory.Inform(f, factory.NewResource("statefulsets", &appsv1.StatefulSet{}, apps.StatefulSets, pageSize),
			func(raw *appsv1.StatefulSet) *Workload {
				return slimWorkload(dialects, object.StatefulSet, &raw.ObjectMeta, &raw.Spec.Template, progressOfStatefulSet(raw))
			}),
		object.DaemonSet: factory.Inform(f, factory.NewResource("daemonsets", &appsv1.DaemonSet{}, apps.DaemonSets, pageSize),
			func(raw *appsv1.DaemonSet) *Workload {
				return slimWorkload(dialects, object.DaemonSet, &raw.ObjectMeta, &raw.Spec.Template, progressOfDaemonSet(raw))
			}),
	}
}

func slimWorkload(dialects annotations.Dialects, kind object.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, progress Progress) *Workload {
	w := &Workload{Identity: factory.Identify(appsv1.SchemeGroupVersion, kind, meta), Rules: dialects.ParseWorkload(kind, meta, &template.ObjectMeta)}
	w.Generation = meta.Generation
	if w.Rules == nil {
		return w
	}
	encoded, err := template.Marshal()
	utilruntime.Must(err) // It was decoded a moment ago.
	hash := sha256.Sum256(encoded)
	w.Pods = &Pods{Template: hex.EncodeToString(hash[:templateHashSize]), RestartedAt: annotations.RestartedAt(&template.ObjectMeta), Progress: progress}
	if w.Rules.IsOn() {
		w.Pods.Uses = usesOf(&template.Spec)
	}
	return w
}
