package restart

import (
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
)

// history is a workload, and what its earlier versions tell. A new leader starts with none, and then restarts where it is in doubt.
type history struct {
	workload *workloads.Workload
	// marks are those that count. Replacing a workload removes its marks, and undoing a rollout brings older ones back.
	marks       annotations.WorkloadMarks
	restartedAt time.Time
	// template is the one that pods are made from. A paused Deployment's new template takes effect when it is resumed.
	template string
	// olderTemplates may still have pods.
	olderTemplates []string
	// newTemplate is the version of the workload that brought template. Data older than that version is in all the template's pods.
	// It is zero if some pods may be older, as after a rollback to a template that still has pods, or if keyferry missed the change.
	newTemplate templateChange
	// stoppedAt is when the workload was last seen without any pod.
	stoppedAt time.Time
}

type templateChange struct {
	version string
	seen    time.Time
}

// firstSight starts a history. isCreated says that the workload did not exist a moment ago.
func firstSight(w *workloads.Workload, isCreated bool, now time.Time) history {
	h := history{workload: w, marks: w.Rules.Marks, restartedAt: w.Pods.RestartedAt, template: w.Pods.Template}
	switch {
	case w.Generation > 1 && !w.Pods.HasOnlyCurrentPods():
		h.olderTemplates = []string{unknownTemplate}
	case w.Generation == 1 && isCreated && !w.Pods.IsObserved:
		h.newTemplate = templateChange{w.ResourceVersion, now}
	}
	return h
}

// then returns the history with the next version. It is pure.
func (h history) then(w *workloads.Workload, now time.Time) history {
	before, isRestart := h.workload, w.Pods.RestartedAt.After(h.restartedAt)
	h.workload = w
	if isRestart {
		h.restartedAt = w.Pods.RestartedAt
	}

	isReplaced := !w.Rules.Marks.HasUsedData && w.Rules.Asks()
	isRolledBack := w.Pods.Template != before.Pods.Template && !isRestart
	if !isReplaced && !isRolledBack && !maps.Equal(w.Rules.Marks.Annotations(), before.Rules.Marks.Annotations()) {
		h.marks = w.Rules.Marks
	}

	if w.Pods.Template != h.template && !w.Pods.IsPaused {
		mayHavePods := slices.Contains(h.olderTemplates, w.Pods.Template) || slices.Contains(h.olderTemplates, unknownTemplate)
		h.newTemplate = templateChange{}
		if !mayHavePods && w.Generation == before.Generation+1 && !w.Pods.IsObserved {
			h.newTemplate = templateChange{w.ResourceVersion, now}
		}
		h.olderTemplates, h.template = joinTemplates(h.olderTemplates, []string{h.template}), w.Pods.Template
	}
	if w.Pods.Revision != before.Pods.Revision {
		// The restart that has just begun may have been cancelled.
		h.newTemplate = templateChange{}
	}
	if w.Pods.HasOnlyCurrentPods() {
		h.olderTemplates = nil
	}
	if w.Pods.HasNoPods() {
		h.stoppedAt = now
	}
	return h
}

// trustedFor is how long the version of a new template is compared with others. After etcd is restored, versions start again from lower numbers.
const trustedFor = time.Minute

func (h history) hasNewTemplate(now time.Time) bool {
	return h.newTemplate.version != "" && h.template == h.workload.Pods.Template && now.Sub(h.newTemplate.seen) < trustedFor
}
