package restart

import (
	"context"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Tracker tells whether the restarts for some data have finished. It goes by the marks alone, as a new leader does, and shares no state with the queue.
type Tracker struct {
	newRestarter func() *restarter
}

// NewTracker reads the same caches as the queue.
func NewTracker(caches *informers.Caches, w writer.Writer, cfg *config.Config) Tracker {
	return Tracker{prepare(caches, w, cfg)}
}

// Trigger is the cache that Unfinished reads. It queues nothing.
func (t Tracker) Trigger() plan.Trigger {
	return plan.On(t.newRestarter().workloads, func(*workloads.Workload, plan.Work) {})
}

// Unfinished returns the workloads whose restart for the copies' present data has not finished, and those of them that need help.
func (t Tracker) Unfinished(ctx context.Context, source object.Ref, copies []object.Ref) (all, stuck []object.Ref, err error) {
	r := t.newRestarter()
	users := map[*workloads.Workload][]annotations.LocalRef{}
	for _, ref := range copies {
		for _, w := range r.mayFollow(ref) {
			users[w] = append(users[w], annotations.LocalRef{Kind: ref.Kind, Name: ref.Name})
		}
	}
	if len(users) == 0 {
		return nil, nil, nil
	}
	if _, err := r.planKey(ctx); err != nil {
		return nil, nil, err
	}
	for w, used := range users {
		s, err := r.observe(ctx, record{history: firstSight(w, false, time.Now())})
		if err != nil {
			return nil, nil, err
		}
		isUnfinished, isStuck := s.holdsUpWave(source, used)
		if isUnfinished {
			all = append(all, w.Ref())
		}
		if isStuck {
			stuck = append(stuck, w.Ref())
		}
	}
	return all, stuck, nil
}

// holdsUpWave is pure. A workload that was unhealthy beforehand has taken no slot, and so holds up nothing once it is restarted.
func (s situation) holdsUpWave(source object.Ref, copies []annotations.LocalRef) (isUnfinished, isStuck bool) {
	isFollowed := slices.ContainsFunc(s.followed, func(f followed) bool { return slices.Contains(copies, f.ref) })
	if !isFollowed || s.pastLimit != nil || s.workload.Deleting() {
		return false, false
	}
	pods, present, marked := s.workload.Pods, s.key.verified(s.workload, s.marks.Rollout), s.marks.UsedData
	lacksData := slices.ContainsFunc(copies, func(ref annotations.LocalRef) bool { return marked.Objects[ref] != s.data.afterRestart.Objects[ref] })
	switch {
	case s.key == signingKey{}:
		return true, false
	case lacksData && pods.Obstacle != "" && slices.ContainsFunc(s.data.changed, func(f followed) bool { return slices.Contains(copies, f.ref) }):
		return pods.IsHealthy, pods.IsHealthy
	case lacksData:
		return true, false
	case present.exists() && present.isUndone(pods):
		return true, true
	case present.holdsSlots(pods) && slices.Contains(present.slots, s.key.slotTag(source)):
		return true, s.now.Sub(present.started) >= patience(s.Config)
	case present.exists() && len(present.slots) == 0 && pods.IsHealthy && !pods.IsFinished():
		// A new pod template has brought the data, and the old pods still serve.
		return true, s.now.Sub(present.started) >= patience(s.Config)
	}
	return false, false
}
