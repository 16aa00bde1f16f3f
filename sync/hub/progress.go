package hub

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/rotation"
	"github.com/keyferry/keyferry/workqueue"
)

// This file finds how far the value of each mirror has come: to its targets and their workloads, and down to the Pods.

const (
	// surveyPause is how many times as long as a survey the pause after it is, so that surveys do not slow a wide delivery down.
	surveyPause = 4
	// minPause also lets the first copies be written before anything is surveyed.
	minPause = 500 * time.Millisecond
	// The Pods are checked at intervals that double, until all are current.
	firstPodsPeriod, lastPodsPeriod = 10 * time.Second, 10 * time.Minute
)

// known is what has been found out about one version of a mirror.
type known struct {
	mirror *informers.Object
	rotation.MirrorStanding
	surveyAt time.Time
	pods     *fleet.Pods
	// podsAt is when the Pods are to be checked, and podsPeriod the time before that.
	podsAt     time.Time
	podsPeriod time.Duration
}

func (k known) progress() fleet.Progress {
	return cmp.Or(k.Progress, fleet.Progress{State: fleet.Delivering})
}

// progress lasts for one term. A new leader reports each mirror as delivering until it has looked.
type progress struct {
	mu       sync.Mutex
	byMirror map[object.Ref]known
	// checking lets one check of Pods run at a time, since each plans the whole cluster.
	checking sync.Mutex
}

// of returns nothing about another version of the mirror.
func (p *progress) of(mirror *informers.Object) known {
	p.mu.Lock()
	defer p.mu.Unlock()
	if k := p.byMirror[mirror.Ref()]; k.mirror == mirror {
		return k
	}
	return known{}
}

// update reports whether the change is news for the report.
func (p *progress) update(mirror *informers.Object, change func(*known)) (isNews bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.byMirror[mirror.Ref()]
	if before.mirror != mirror {
		before = known{mirror: mirror}
	}
	after := before
	change(&after)
	if p.byMirror == nil {
		p.byMirror = map[object.Ref]known{}
	}
	p.byMirror[mirror.Ref()] = after
	return before.Progress != after.Progress || !reflect.DeepEqual(before.pods, after.pods)
}

func (p *progress) forget(ref object.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byMirror, ref)
}

func (s *spoke) planSurvey(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached, began := s.graph.Objects.Alive(ref), time.Now()
	if cached == nil || cached.Rules.MirrorToken() == "" || cached.HasTooManyFields() {
		s.progress.forget(ref)
		return plan.Plan{}, nil
	}
	k := s.progress.of(cached)
	if k.mirror == nil {
		k.surveyAt = began.Add(minPause)
		s.progress.update(cached, func(first *known) { first.surveyAt = k.surveyAt })
	}
	if began.Before(k.surveyAt) {
		return plan.Plan{Recheck: k.surveyAt.Sub(began)}, nil
	}
	mirror, err := s.graph.Objects.Load(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	standing, err := s.surveyor.Stand(ctx, cached, mirror)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Plan{Recheck: standing.Recheck, Next: plan.Work{}}
	if s.progress.update(cached, func(k *known) {
		// The Pods are other ones once a restart has begun or ended, or there are other targets.
		if k.State != standing.State || k.Targets != standing.Targets {
			k.pods, k.podsAt, k.podsPeriod = nil, began, firstPodsPeriod
			p.Next[plan.Key{Ref: ref, Job: checkPods}] = plan.LaneOf(object.NamespaceRef(ref.Namespace))
		}
		k.MirrorStanding, k.surveyAt = standing, time.Now().Add(max(minPause, surveyPause*time.Since(began)))
	}) {
		maps.Copy(p.Next, s.exchangeWork())
	}
	return p, nil
}

func (s *spoke) planPods(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached := s.graph.Objects.Alive(ref)
	if cached == nil {
		return plan.Plan{}, nil
	}
	k := s.progress.of(cached)
	if !k.IsDelivered || k.pods.AreCurrent() {
		return plan.Plan{}, nil
	}
	if left := time.Until(k.podsAt); left > 0 {
		return plan.Plan{Recheck: left}, nil
	}
	if err := workqueue.CheckHeavy(ctx); err != nil {
		return plan.Plan{}, err
	}
	// Waiting for the turn would take up the workers, which the exchange needs.
	if !s.progress.checking.TryLock() {
		return plan.Plan{Recheck: wait.Jitter(minPause, 1)}, nil
	}
	defer s.progress.checking.Unlock()
	pods, err := s.Hub.CheckPods(ctx, ref)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Plan{Recheck: k.podsPeriod}
	if s.graph.Objects.Alive(ref) == cached && s.progress.update(cached, func(now *known) {
		// Otherwise a survey has meanwhile asked for a new check.
		if now.podsAt.Equal(k.podsAt) {
			now.pods, now.podsAt, now.podsPeriod = &pods, time.Now().Add(k.podsPeriod), min(2*k.podsPeriod, lastPodsPeriod)
		}
	}) {
		p.Next = s.exchangeWork()
	}
	return p, nil
}
