package restart

import (
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
)

// comparison is the data that the pods have, against the data that there is.
type comparison struct {
	// inPods is the mark as it should be now, and afterRestart as it should be then.
	inPods, afterRestart annotations.UsedData
	// changed has the objects whose data the pods lack.
	changed []followed
	// isRollingOut says that a new pod template brings other changes to the pods, so that those need no restart.
	isRollingOut bool
}

// compare is pure.
func compare(s situation) comparison {
	tag, marked := s.key.tagFor(s.workload), s.marks.UsedData
	c := comparison{
		inPods:       annotations.UsedData{KeyTag: tag, Objects: map[annotations.LocalRef]annotations.Digest{}},
		afterRestart: annotations.UsedData{KeyTag: tag, Objects: map[annotations.LocalRef]annotations.Digest{}},
	}
	isCancelled := s.key.verified(s.workload, s.marks.Rollout).isCancelled(s.workload.Pods)
	for _, f := range s.followed {
		before, isMarked := marked.Objects[f.ref]
		// With another key or another choice of keys, the two digests say nothing about each other.
		isKnown := isMarked && marked.KeyTag == tag && before.Keys == f.digest.Keys
		now := f.digest
		switch {
		case f.object != nil:
		case f.use.IsOptional:
			now.Values = absent
		case isKnown:
			now = before
		default:
			// No pod starts until the object exists, so each will have its first data.
			continue
		}
		if f.object != nil && (isCancelled || !isKnown && mayBeNewerThanPods(f, s.workload)) {
			before, isKnown = annotations.Digest{Keys: now.Keys, Values: outdated}, true
		}
		switch {
		case !isKnown || s.workload.Pods.HasNoPods():
			before = now
		case f.isRolledOut:
			c.isRollingOut = c.isRollingOut || f.object != nil
			before = now
		// A deletion by itself restarts nothing.
		case before != now && f.object != nil:
			c.changed = append(c.changed, f)
		}
		c.inPods.Objects[f.ref], c.afterRestart.Objects[f.ref] = before, now
	}
	return c
}

// mayBeNewerThanPods goes by times, for an object that the mark says nothing about: the workload is new or was replaced, or the key is another.
func mayBeNewerThanPods(f followed, w *workloads.Workload) bool {
	o, pods := f.object, w.Pods
	isAsCreated := o.Changed().Equal(o.Created()) && !o.Rules.AsksToBeFilled()
	if isAsCreated && !f.use.IsOptional && (!pods.HasAvailablePods() || !pods.HasOnlyCurrentPods()) {
		// The pods of the present template have waited for the object.
		return false
	}

	started := w.Created()
	if pods.Obstacle == "" || pods.HasOnlyCurrentPods() {
		started = latest(started, pods.RestartedAt.Truncate(time.Second), pods.TemplateChanged)
	}
	// A pod of the first rollout can start before keyferry has filled the object, and become available only afterwards.
	if isAsCreated && !f.use.IsOptional || w.Generation > 1 {
		started = latest(started, pods.CompletedAt)
	}
	if o.Changed().Equal(started) {
		// Within one second, a target that was created with the workload is filled after it.
		return o.Rules.AsksToBeFilled() && started.Equal(w.Created()) || !isAsCreated && !factory.IsAtMost(o.ResourceVersion, w.ResourceVersion)
	}
	return o.Changed().IsZero() || o.Changed().After(started)
}

func latest(times ...time.Time) time.Time {
	return slices.MaxFunc(times, time.Time.Compare)
}
