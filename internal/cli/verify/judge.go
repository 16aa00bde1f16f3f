package verify

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
)

// This file says whether a Pod has the value. It is pure.

// startMargin allows for the time between the kubelet's reading the data and the container's start.
const startMargin = time.Second

// podVerdict is the gravest verdict on any of a Pod's containers. The zero one says that the Pod has nothing to do with the value.
type podVerdict struct {
	Verdict
	// mounted has the objects that the Pod has as a volume, from before the value.
	mounted []annotations.LocalRef
	// immutable has the immutable objects that it uses, each with whether it came to its node before the value.
	immutable map[annotations.LocalRef]bool
}

func (p *podVerdict) add(v Verdict) {
	if p.Outcome == "" || v.compare(p.Verdict) < 0 {
		p.Verdict = v
	}
}

func judgePod(pod *corev1.Pod, o *offer) podVerdict {
	var p podVerdict
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return p
	}
	for _, name := range o.pullSecrets[pod.Spec.ServiceAccountName] {
		if slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name}) {
			continue
		}
		p.add(verdict(Stale, NoPullSecret, "the Pod lacks the pull secret %s, which its ServiceAccount has; if it names pull secrets of its own, add that one to them", name))
	}
	for container, readings := range workloads.ReadingsOf(&pod.Spec) {
		for ref, reading := range readings {
			h, isInChain := o.holders[ref]
			if !isInChain {
				continue
			}
			v := judgeContainer(pod, container, ref, reading, h)
			if v.Outcome == "" {
				continue
			}
			p.add(v)
			if v.Outcome == Mounted {
				p.mounted = append(p.mounted, ref)
			}
			if h.isImmutable {
				if p.immutable == nil {
					p.immutable = map[annotations.LocalRef]bool{}
				}
				p.immutable[ref] = v.Outcome == Stale
			}
		}
	}
	return p
}

// judgeContainer returns the zero Verdict for one that holds no data: it has not started, or has ended for good.
func judgeContainer(pod *corev1.Pod, container string, ref annotations.LocalRef, reading workloads.Reading, h holder) Verdict {
	name := string(ref.Kind) + " " + ref.Name
	started, isKnown := startOf(pod, container)
	isAfter := started.After(h.arrived.Add(startMargin)) || started.After(h.arrived) && arrivalOf(pod).After(h.arrived)
	switch {
	case !isKnown:
		return verdict(Unknown, TimeUnknown, "the Pod's status does not say when its containers started")
	case started.IsZero():
		return Verdict{}
	case !h.hasValue:
		return verdict(Stale, LacksValue, "it uses %s, which lacks the value; see to that first", name)
	case h.arrived.IsZero():
		return verdict(Unknown, TimeUnknown, "%s has no managedFields, so nothing tells when its data changed", name)
	case h.isImmutable && !arrivalOf(pod).After(h.arrived):
		return verdict(Stale, Immutable, "it has %s from before that was replaced, and a node never reads an immutable object again", name)
	case !isAfter && reading == workloads.AtStart:
		return verdict(Stale, StartedBefore, "a container read %s when it started, which was before the value arrived, or too close to tell", name)
	case !isAfter:
		return verdict(Mounted, Volume, "the kubelet refreshes the files of %s, but the program may not read them again", name)
	case isOlder(pod.ResourceVersion, h.version):
		return verdict(Unknown, TimeUnknown, "%s was changed after the Pod started, by a write that left no time, as when a key is only removed", name)
	}
	return verdict(Current, StartedAfter, "its containers started after the value arrived")
}

// startOf returns when a container last started. An init container that has ended still counts, since what it made of the data lives on.
func startOf(pod *corev1.Pod, container string) (started time.Time, isKnown bool) {
	isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container })
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		switch state := status.State; {
		case status.Name != container:
		case state.Running != nil:
			return state.Running.StartedAt.Time, !state.Running.StartedAt.IsZero()
		case state.Terminated != nil && isInit:
			return state.Terminated.StartedAt.Time, !state.Terminated.StartedAt.IsZero()
		default:
			return time.Time{}, true
		}
	}
	return time.Time{}, pod.Status.Phase == corev1.PodPending
}

// arrivalOf is when the Pod came to its node, or earlier.
func arrivalOf(pod *corev1.Pod) time.Time {
	if pod.Status.StartTime != nil {
		return pod.Status.StartTime.Time
	}
	return pod.CreationTimestamp.Time
}

func isOlder(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order < 0
}
