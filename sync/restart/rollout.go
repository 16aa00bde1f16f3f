package restart

import (
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
)

const (
	// oldTemplatesItem begins the item of the mark that lists them, with dots in between.
	oldTemplatesItem = "old:"
	// revisionItem begins the item with the revision of a Rollout.
	revisionItem = "revision:"
	// unknownTemplate stands for the templates that a workload had before keyferry saw it.
	unknownTemplate = "any"
	maxOldTemplates = 8
)

// rollout is a change of data that has not reached every pod yet. The zero rollout is none.
type rollout struct {
	started time.Time
	// slots has the tags of the sources that it counts for, in order.
	slots []string
	// oldTemplates are those that may have pods with the old data, in order.
	oldTemplates []string
	// revision is that of the pods when they were restarted.
	revision string
}

func rolloutIn(mark annotations.Rollout) rollout {
	if len(mark.Items) == 0 {
		return rollout{}
	}
	// The marks of format 2 list no templates.
	r := rollout{started: mark.Started, oldTemplates: []string{unknownTemplate}}
	for _, item := range mark.Items {
		if templates, listsTemplates := strings.CutPrefix(item, oldTemplatesItem); listsTemplates {
			r.oldTemplates = strings.FieldsFunc(templates, func(c rune) bool { return c == '.' })
		} else if revision, isRevision := strings.CutPrefix(item, revisionItem); isRevision {
			r.revision = revision
		} else {
			r.slots = append(r.slots, item)
		}
	}
	return r
}

func (r rollout) items() []string {
	if !r.exists() {
		return nil
	}
	items := append(slices.Clone(r.slots), oldTemplatesItem+strings.Join(r.oldTemplates, "."))
	if r.revision != "" {
		items = append(items, revisionItem+r.revision)
	}
	return items
}

func (r rollout) exists() bool {
	return !r.started.IsZero()
}

func (r rollout) holdsSlots(pods *workloads.Pods) bool {
	return len(r.slots) > 0 && !pods.IsFinished()
}

// isUndone reports whether the workload is back at a template that has old pods, so that nothing will replace them.
func (r rollout) isUndone(pods *workloads.Pods) bool {
	return slices.Contains(r.oldTemplates, pods.Template) || slices.Contains(r.oldTemplates, unknownTemplate) && pods.RestartedAt.Before(r.started)
}

// isCancelled reports whether a Rollout has got a new template or new steps since. Its controller then calls the restart done, and leaves the old pods.
func (r rollout) isCancelled(pods *workloads.Pods) bool {
	return r.revision != "" && r.revision != pods.Revision
}

// after returns what is left of the rollout, given the pods as they are now.
func (r rollout) after(pods *workloads.Pods) rollout {
	if !r.holdsSlots(pods) {
		r.slots = nil
	}
	switch {
	case pods.HasNoPods():
		r.oldTemplates = nil
	case pods.HasOnlyCurrentPods() && r.isUndone(pods):
		r.oldTemplates = []string{pods.Template}
	case pods.HasOnlyCurrentPods():
		r.oldTemplates = nil
	}
	if len(r.slots)+len(r.oldTemplates) == 0 {
		return rollout{}
	}
	return r
}

// joinTemplates returns a sorted list of bounded length.
func joinTemplates(lists ...[]string) []string {
	joined := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	if len(joined) > maxOldTemplates {
		return []string{unknownTemplate}
	}
	return joined
}
