package sync

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/sync/internal/plan"
)

// A target is contested after this many reverts within the window.
const (
	contestReverts    = 5
	contestWindow     = time.Minute
	contestedInterval = 10 * time.Second
)

// echoTimeout is how long a write may take to show in the cache before it is made again.
const echoTimeout = time.Second

// pacer decides when a plan may be carried out: after its delay, not twice on one
// cached version, and slowly where another writer undoes it. Losing its memory only makes a delay longer.
type pacer struct {
	mu      sync.Mutex
	targets map[plan.Key]*pace
}

type pace struct {
	intent plan.Intent
	since  time.Time
	// achieved says that the intent was met once, so that writing for it again is a revert.
	achieved  bool
	lastWrite time.Time
	seen      runtime.Object
	// overwritten says that the cache still has the version that the last write replaced.
	overwritten bool
	reverts     []time.Time // the latest few
}

func newPacer() *pacer {
	return &pacer{targets: map[plan.Key]*pace{}}
}

// wait notes the plan's intent, and returns how long its writes must wait.
func (p *pacer) wait(key plan.Key, planned plan.Plan) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if planned.Intent == 0 {
		delete(p.targets, key)
		return 0
	}
	target := p.targets[key]
	if target == nil {
		target = &pace{}
		p.targets[key] = target
	}
	if target.intent != planned.Intent {
		target.intent, target.since, target.achieved = planned.Intent, time.Now(), false
	}
	if target.seen != planned.Seen {
		target.seen, target.overwritten = planned.Seen, false
	}
	if !slices.ContainsFunc(planned.Steps, func(step plan.Step) bool { return step.Write != nil }) {
		return 0
	}
	wait := time.Until(target.since.Add(planned.Delay))
	if target.overwritten {
		wait = max(wait, time.Until(target.lastWrite.Add(echoTimeout)))
	}
	if target.contestedFor() > 0 {
		wait = max(wait, time.Until(target.lastWrite.Add(contestedInterval)))
	}
	return wait
}

// achieved notes that the target is as intended, by a write or without one.
func (p *pacer) achieved(key plan.Key, wrote bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	target := p.targets[key]
	if target == nil {
		return
	}
	if wrote {
		target.lastWrite, target.overwritten = time.Now(), true
		if target.achieved {
			target.reverts = append(target.reverts, target.lastWrite)
			target.reverts = target.reverts[max(0, len(target.reverts)-contestReverts):]
		}
	}
	target.achieved = true
}

// contestedFor returns how much longer the target counts as contested.
func (p *pacer) contestedFor(key plan.Key) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.targets[key].contestedFor()
}

func (p *pace) contestedFor() time.Duration {
	if p == nil || len(p.reverts) < contestReverts {
		return 0
	}
	return time.Until(p.reverts[0].Add(contestWindow))
}
