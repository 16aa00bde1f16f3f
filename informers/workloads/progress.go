package workloads

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keyferry/keyferry/internal/annotations"
)

// Progress is the state of a workload's rollout.
type Progress struct {
	// Obstacle says why a new pod template would replace no pod, and what to do. It is empty if it would replace some.
	Obstacle string
	// Partition says why a rollout leaves some of the old pods, and what to do. It is empty if it leaves none.
	Partition string
	IsPaused  bool
	// IsObserved says that the workload's controller has seen this version.
	IsObserved bool
	// IsOnDelete says that the controller replaces a pod only when someone has deleted it.
	IsOnDelete bool
	// StopsOldPodsFirst says that no node has an old pod while a new one starts there.
	StopsOldPodsFirst bool
	Wanted            int32
	// CompletedAt is when the last rollout ended. It is zero if one is under way, or if the status does not tell.
	CompletedAt time.Time

	// isUpdated says that the controller has no more pods to replace.
	isUpdated bool
	// current counts the pods of the present template. Terminating pods may be missing from both counts.
	pods, current, available int32
	hasTerminating           bool
}

// IsHealthy reports whether as many pods are available as are wanted.
func (p Progress) IsHealthy() bool {
	return p.available >= p.Wanted
}

// HasAvailablePods reports whether any is.
func (p Progress) HasAvailablePods() bool {
	return p.available > 0
}

// IsFinished reports whether the controller has replaced all the pods that it is going to, and they are available.
func (p Progress) IsFinished() bool {
	return p.IsObserved && p.isUpdated && p.IsHealthy()
}

// HasOnlyCurrentPods reports whether no pod of another template is left.
func (p Progress) HasOnlyCurrentPods() bool {
	return p.IsObserved && p.pods <= p.current && !p.hasTerminating
}

// HasNoPods reports whether the workload has been scaled to zero.
func (p Progress) HasNoPods() bool {
	return p.IsFinished() && p.pods == 0 && !p.hasTerminating
}

const onDeleteObstacle = "its update strategy is OnDelete; change that, or run kubectl rollout restart and delete its pods yourself"

// wanted applies the API's default.
func wanted(replicas *int32) int32 {
	return *cmp.Or(replicas, new(int32(1)))
}

func describeDeployment(d *appsv1.Deployment) Description {
	status, replicas := d.Status, wanted(d.Spec.Replicas)
	p := Progress{
		IsPaused:          d.Spec.Paused,
		IsObserved:        status.ObservedGeneration >= d.Generation,
		Wanted:            replicas,
		StopsOldPodsFirst: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType,
		available:         status.AvailableReplicas,
		isUpdated:         status.UpdatedReplicas >= replicas && status.Replicas == status.UpdatedReplicas,
		pods:              status.Replicas,
		current:           status.UpdatedReplicas,
		// Kubernetes reports this by default since 1.35.
		hasTerminating: status.TerminatingReplicas != nil && *status.TerminatingReplicas > 0,
	}
	switch {
	case d.Spec.Paused && annotations.IsPausedByReloader(&d.ObjectMeta):
		p.Obstacle = annotations.PausedByReloader
	case d.Spec.Paused:
		p.Obstacle = "it is paused; resume it"
	}
	for _, condition := range status.Conditions {
		if p.IsObserved && condition.Type == appsv1.DeploymentProgressing && condition.Reason == "NewReplicaSetAvailable" {
			p.CompletedAt = condition.LastUpdateTime.Time
		}
	}
	return Description{Meta: &d.ObjectMeta, Template: &d.Spec.Template, Progress: p}
}

func describeStatefulSet(s *appsv1.StatefulSet) Description {
	status, replicas, strategy := s.Status, wanted(s.Spec.Replicas), s.Spec.UpdateStrategy
	p := Progress{
		IsObserved:        status.ObservedGeneration >= s.Generation,
		Wanted:            replicas,
		StopsOldPodsFirst: replicas == 1,
		available:         status.AvailableReplicas,
		pods:              status.Replicas,
		current:           status.UpdatedReplicas,
	}
	var spared int32
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		spared = *strategy.RollingUpdate.Partition
	}
	switch {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		p.Obstacle, p.IsOnDelete, spared = onDeleteObstacle, true, replicas
	case spared > 0 && spared >= replicas:
		p.Obstacle = fmt.Sprintf("its partition of %d spares every pod; lower it", spared)
	case spared > 0:
		p.Partition = fmt.Sprintf("its partition of %d spares them; lower it", spared)
	}
	p.isUpdated = status.UpdatedReplicas >= replicas-spared
	return Description{Meta: &s.ObjectMeta, Template: &s.Spec.Template, Progress: p}
}

func describeDaemonSet(d *appsv1.DaemonSet) Description {
	status := d.Status
	p := Progress{
		IsObserved: status.ObservedGeneration >= d.Generation,
		Wanted:     status.DesiredNumberScheduled,
		available:  status.NumberAvailable,
		isUpdated:  status.UpdatedNumberScheduled >= status.DesiredNumberScheduled,
		pods:       status.CurrentNumberScheduled,
		current:    status.UpdatedNumberScheduled,
	}
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		p.Obstacle, p.IsOnDelete, p.isUpdated = onDeleteObstacle, true, true
	}
	// The surge is a number or a percentage. One that cannot be read counts as none, since the API server refuses it.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(d.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{}).MaxSurge, 100, true)
	p.StopsOldPodsFirst = surge == 0
	return Description{Meta: &d.ObjectMeta, Template: &d.Spec.Template, Progress: p}
}
