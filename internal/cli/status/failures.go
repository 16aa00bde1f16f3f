package status

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Failures has the daemon's latest Event about a read or write that fails, for each object. No plan can foresee a quota or a webhook.
type Failures map[object.Ref]failure

type failure struct {
	*corev1.Event
	// byTarget has the message for each target that the Event lists.
	byTarget map[string]string
}

// ReadFailures also reports whether the caller may list all the Events.
func ReadFailures(ctx context.Context, f *factory.Factory) (failures Failures, isComplete bool, err error) {
	failures, isComplete = Failures{}, true
	for _, reason := range events.FailureReasons {
		sawAll, err := factory.ListOnce(ctx, f, f.Client.CoreV1().Events, "reason="+string(reason), func(item runtime.Object) {
			event := item.(*corev1.Event)
			about := object.Ref{Kind: object.Kind(event.InvolvedObject.Kind), Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
			known, isKnown := failures[about]
			if events.IsOwn(event, reason) && (!isKnown || !event.LastTimestamp.Before(&known.LastTimestamp)) {
				failures[about] = failure{event.DeepCopy(), events.FailuresOf(event)}
			}
		})
		if err != nil {
			return nil, false, err
		}
		isComplete = isComplete && sawAll
	}
	return failures, isComplete, nil
}

// correct puts the daemon's reason in the place of each step that it has tried in vain. An Event outlasts its cause, so it counts only while a write is pending.
func (all Failures) correct(p plan.Plan) plan.Plan {
	if len(all) == 0 {
		return p
	}
	p.Steps = slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool {
		if step.Write == nil {
			return false
		}
		for _, subject := range []plan.Subject{p.EventSubject, plan.AboutName(step.Source), plan.AboutName(step.Target)} {
			f, hasFailed := all[subject.Ref]
			if !hasFailed {
				continue
			}
			if subject.UID != "" && f.InvolvedObject.UID != subject.UID {
				break
			}
			if message, isListed := f.byTarget[step.Target.Path()]; isListed {
				p.Findings = append(p.Findings, f.warning(subject, message).For(step.Target))
				return true
			}
			if len(f.byTarget) == 0 {
				p.Findings = append(p.Findings, f.warning(subject, f.Message))
			}
			break
		}
		return false
	})
	return p
}

func (f failure) warning(subject plan.Subject, message string) plan.Finding {
	return subject.Warning(plan.Reason(f.Reason), "%s (from the daemon's Event at %s)", message, f.LastTimestamp.UTC().Format(time.RFC3339))
}
