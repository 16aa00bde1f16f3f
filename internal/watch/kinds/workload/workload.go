// Package workload watches Deployments, StatefulSets and DaemonSets. One that has not opted in keeps only its identity.
package workload

import (
	"cmp"
	"hash/maphash"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// pageSize is between those of other kinds, because a pod template can be large.
const pageSize = 50

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	slim.Identity
	// Rules is nil for a workload that keyferry has nothing to do with.
	Rules *dialect.WorkloadRules
	// Pods is nil unless the workload asks to be restarted.
	Pods *Pods
}

// Pods is what keyferry needs of a workload's template and status.
type Pods struct {
	// Uses is nil if it is past the limits.
	Uses Uses
	// Template differs between pod templates. It is seeded per process.
	Template uint64
	Progress
}

// Progress is the state of a workload's rollout.
type Progress struct {
	// Obstacle says why a new pod template would start no rollout, and what to do. It is empty if it would.
	Obstacle string
	// IsObserved says that the workload's controller has seen this version.
	IsObserved bool
	// IsHealthy says that as many pods are available as are wanted.
	IsHealthy bool
	// isUpdated says that no old pod is left to replace.
	isUpdated bool
}

// IsFinished reports whether every pod has the present template, and is available.
func (p Progress) IsFinished() bool {
	return p.IsObserved && p.isUpdated && p.IsHealthy
}

var templateSeed = maphash.MakeSeed()

// Watch returns the cache of all three kinds.
func Watch(factory *slim.Factory, dialects dialect.Set) slim.Informers[*Workload] {
	apps := factory.Client.AppsV1()
	return slim.Informers[*Workload]{
		object.Deployment: slim.Inform(factory, slim.NewResource("deployments", &appsv1.Deployment{}, apps.Deployments, pageSize),
			func(raw *appsv1.Deployment) *Workload {
				return slimWorkload(dialects, object.Deployment, &raw.ObjectMeta, &raw.Spec.Template, progressOfDeployment(raw))
			}),
		object.StatefulSet: slim.Inform(factory, slim.NewResource("statefulsets", &appsv1.StatefulSet{}, apps.StatefulSets, pageSize),
			func(raw *appsv1.StatefulSet) *Workload {
				return slimWorkload(dialects, object.StatefulSet, &raw.ObjectMeta, &raw.Spec.Template, progressOfStatefulSet(raw))
			}),
		object.DaemonSet: slim.Inform(factory, slim.NewResource("daemonsets", &appsv1.DaemonSet{}, apps.DaemonSets, pageSize),
			func(raw *appsv1.DaemonSet) *Workload {
				return slimWorkload(dialects, object.DaemonSet, &raw.ObjectMeta, &raw.Spec.Template, progressOfDaemonSet(raw))
			}),
	}
}

func slimWorkload(dialects dialect.Set, kind object.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, progress Progress) *Workload {
	w := &Workload{Identity: slim.Identify(appsv1.SchemeGroupVersion, kind, meta), Rules: dialects.ParseWorkload(kind, meta, &template.ObjectMeta)}
	w.Generation = meta.Generation
	if w.Rules == nil || !w.Rules.IsOn() {
		return w
	}
	encoded, err := template.Marshal()
	utilruntime.Must(err) // It was decoded a moment ago.
	w.Pods = &Pods{Uses: usesOf(&template.Spec), Template: maphash.Bytes(templateSeed, encoded), Progress: progress}
	return w
}

const onDeleteObstacle = "its update strategy is OnDelete; change that, or delete its pods yourself and then remove the annotation state.keyferry.io/used-data"

// wanted applies the API's default.
func wanted(replicas *int32) int32 {
	return *cmp.Or(replicas, new(int32(1)))
}

func progressOfDeployment(d *appsv1.Deployment) Progress {
	status, replicas := d.Status, wanted(d.Spec.Replicas)
	p := Progress{
		IsObserved: status.ObservedGeneration >= d.Generation,
		IsHealthy:  status.AvailableReplicas >= replicas,
		isUpdated:  status.UpdatedReplicas >= replicas && status.Replicas == status.UpdatedReplicas,
	}
	if d.Spec.Paused {
		p.Obstacle = "it is paused; resume it"
	}
	return p
}

func progressOfStatefulSet(s *appsv1.StatefulSet) Progress {
	status, replicas, strategy := s.Status, wanted(s.Spec.Replicas), s.Spec.UpdateStrategy
	// The pods below the partition are meant to stay as they are.
	toUpdate := replicas
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		toUpdate -= *strategy.RollingUpdate.Partition
	}
	p := Progress{
		IsObserved: status.ObservedGeneration >= s.Generation,
		IsHealthy:  status.AvailableReplicas >= replicas,
		isUpdated:  status.UpdatedReplicas >= toUpdate,
	}
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		p.Obstacle = onDeleteObstacle
	}
	return p
}

func progressOfDaemonSet(d *appsv1.DaemonSet) Progress {
	status := d.Status
	p := Progress{
		IsObserved: status.ObservedGeneration >= d.Generation,
		IsHealthy:  status.NumberAvailable >= status.DesiredNumberScheduled,
		isUpdated:  status.UpdatedNumberScheduled >= status.DesiredNumberScheduled,
	}
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		p.Obstacle = onDeleteObstacle
	}
	return p
}
