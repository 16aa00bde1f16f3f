package verify

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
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
	// predatesSource says that the Pod uses the source itself, and that its resourceVersion is the lower of the two.
	predatesSource bool
	// awaitsObject says that a new Pod would fare no better, since an object that it uses is missing or lacks the value.
	awaitsObject bool
}

func (p *podVerdict) add(v Verdict) {
	if p.Outcome == "" || v.compare(p.Verdict) < 0 {
		p.Verdict = v
	}
}

// judgePod asks holderOf about each object that the Pod uses. pullSecrets are those that keyferry has attached to the Pod's ServiceAccount.
func judgePod(pod *corev1.Pod, holderOf func(object.Ref) (holder, bool), pullSecrets []string) podVerdict {
	var p podVerdict
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return p
	}
	for _, name := range pullSecrets {
		if slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name}) {
			continue
		}
		p.add(verdict(Stale, NoPullSecret, "the Pod lacks the pull secret %s, which its ServiceAccount has; if it names pull secrets of its own, add that one to them", name))
	}
	if pod.Spec.NodeName == "" && pod.Status.Phase != corev1.PodRunning {
		return p
	}

	for container, readings := range workloads.ReadingsOf(&pod.Spec) {
		for ref, reading := range readings {
			h, isInChain := holderOf(ref.In(pod.Namespace))
			if !isInChain {
				continue
			}
			state := stateOf(pod, container)
			if state.holdsNothing {
				continue
			}
			v := judgeContainer(arrivalOf(pod), state, ref, reading, h)
			p.add(v)
			p.awaitsObject = p.awaitsObject || h.holding != holdsValue
			p.predatesSource = p.predatesSource || factory.IsAtMost(pod.ResourceVersion, h.version)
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

// judgeContainer follows the kubelet, which fills a Pod's volumes, then pulls the image, and then reads the environment.
// So a mount goes by the time at which the Pod came to its node, and the environment by the container's start.
func judgeContainer(podArrived time.Time, state containerState, ref annotations.LocalRef, reading workloads.Reading, h holder) Verdict {
	name := string(ref.Kind) + " " + ref.Name
	hasOldEnvironment := reading&workloads.Environment != 0 && !state.started.After(h.arrived.Add(startMargin))
	switch {
	case h.holding == isDeleted:
		return verdict(Stale, CopyDeleted, "it names %s, which does not exist; if that was a copy, the Pod still has its data", name)
	case h.holding == lacksValue:
		return verdict(Stale, LacksValue, "it uses %s, which lacks the value; see to that first", name)
	case h.holding == mayLackValue:
		return verdict(Unknown, OtherData, "it uses %s, which keyferry does not keep current, and which may have an old value; if it is unrelated, pass it to --ignore", name)
	case h.arrived.IsZero():
		return verdict(Unknown, TimeUnknown, "%s has no managedFields, so nothing tells when its data changed", name)
	case podArrived.After(h.arrived) && (state.started.IsZero() || state.started.After(h.arrived)):
	case h.isImmutable:
		return verdict(Stale, Immutable, "it has %s from before that was replaced, and a node never reads an immutable object again", name)
	case reading&workloads.SubPath != 0, reading&workloads.Mounted != 0 && state.hasEnded:
		return verdict(Stale, StartedBefore, "a container has %s as it was when the Pod came to its node, which was before the value arrived, or too close to tell", name)
	case hasOldEnvironment && state.isRunning && state.started.IsZero():
		return verdict(Unknown, TimeUnknown, "the Pod's status does not say when its containers started")
	case hasOldEnvironment && state.isRunning:
		return verdict(Stale, StartedBefore, "a container read %s when it started, which was before the value arrived, or too close to tell", name)
	case hasOldEnvironment:
		// A container is shown as waiting for as long as its postStart hook runs.
		return verdict(Unknown, Starting, "a container is starting, and may have read %s before the value arrived", name)
	case reading&workloads.Mounted != 0:
		return verdict(Mounted, Volume, "the kubelet refreshes the files of %s, but the program may not read them again", name)
	}
	return verdict(Current, StartedAfter, "its containers started after the value arrived")
}

// containerState is what a Pod's status tells of one container.
type containerState struct {
	// started is when it last did. It is zero if the status does not say.
	started time.Time
	// isRunning is also true of an init container that has ended, since what it made of the data lives on.
	isRunning, hasEnded bool
	// holdsNothing says that it has ended for good.
	holdsNothing bool
}

func stateOf(pod *corev1.Pod, container string) containerState {
	hasName := func(status corev1.ContainerStatus) bool { return status.Name == container }
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	i := slices.IndexFunc(statuses, hasName)
	if i < 0 {
		return containerState{}
	}
	switch state, last := statuses[i].State, statuses[i].LastTerminationState; {
	case state.Running != nil:
		return containerState{started: state.Running.StartedAt.Time, isRunning: true}
	case state.Terminated != nil && slices.ContainsFunc(pod.Status.InitContainerStatuses, hasName):
		return containerState{started: state.Terminated.StartedAt.Time, isRunning: true, hasEnded: true}
	case state.Terminated != nil:
		policy := pod.Spec.RestartPolicy
		isOver := policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && state.Terminated.ExitCode == 0
		return containerState{started: state.Terminated.StartedAt.Time, holdsNothing: isOver || slices.ContainsFunc(pod.Status.EphemeralContainerStatuses, hasName)}
	case last.Terminated != nil:
		return containerState{started: last.Terminated.StartedAt.Time}
	}
	return containerState{}
}

// arrivalOf is when the Pod came to its node, or earlier.
func arrivalOf(pod *corev1.Pod) time.Time {
	if pod.Status.StartTime != nil {
		return pod.Status.StartTime.Time
	}
	return pod.CreationTimestamp.Time
}
