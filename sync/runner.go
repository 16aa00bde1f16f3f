package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/workqueue"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// writeTimeout allows for a slow admission webhook.
const writeTimeout = 35 * time.Second

var (
	errIncomplete      = fmt.Errorf("%w: another key must be synced first", object.ErrOutdated)
	errCoverageChanged = fmt.Errorf("%w: a namespace is entering or leaving the caches", object.ErrOutdated)
)

// runner has the queue and the workers of one sync function, for one term.
type runner struct {
	name       string
	controller plan.Controller
	caches     *informers.Caches
	queue      *workqueue.Queue[plan.CompactKey, plan.Lane]
	metrics    metrics.Queue
	reporter   *events.Reporter
	failures   *failures

	freshness    freshness
	delays       *delays
	recentWrites *recentWrites
	contention   *contention
}

func newRunner(w *Wiring, function plan.Function, reporter *events.Reporter) *runner {
	controller := function.NewController()
	return &runner{
		name:         function.Queue,
		caches:       w.Caches,
		controller:   controller,
		queue:        workqueue.New[plan.CompactKey, plan.Lane](function.Queue, w.Metrics.Workqueues()),
		metrics:      w.Metrics.Queue(function.Queue),
		reporter:     reporter,
		failures:     newFailures(),
		freshness:    freshness{caches: plan.CachesOf(controller)},
		delays:       newDelays(),
		recentWrites: newRecentWrites(),
		contention:   newContention(),
	}
}

func (r *runner) run(ctx context.Context, workers int) {
	logger := klog.FromContext(ctx).WithValues("queue", r.name)
	// Watch fails only because ctx has ended. Run is still needed then, to shut the queue down.
	if err := plan.Watch(ctx, r.controller, r.enqueue); err == nil {
		logger.Info("Starting workers", "count", workers)
	}
	r.queue.Run(klog.NewContext(ctx, logger), workers, r.handle)
}

func (r *runner) enqueue(work plan.Work) {
	for key, lane := range work {
		r.queue.Add(key.Compact(), lane)
	}
}

// handle is the one place that logs and counts how a sync ended.
func (r *runner) handle(ctx context.Context, key plan.CompactKey) error {
	if err := r.freshness.await(ctx); err != nil {
		return err
	}
	err := r.sync(ctx, key)
	switch logger := klog.FromContext(ctx); {
	case ctx.Err() != nil, errors.Is(err, workqueue.ErrHeavy):
	case err == nil:
		r.metrics.Synced(metrics.Success)
	case errors.Is(err, object.ErrRefused):
		// The Warning is logged already.
		r.metrics.Synced(metrics.Error)
		logger.V(2).Info("Still refused", "key", key.Key().String(), "err", err)
	case errors.Is(err, object.ErrOutdated):
		r.metrics.Synced(metrics.Retry)
		logger.V(2).Info("Planning again", "key", key.Key().String(), "err", err)
	default:
		r.metrics.Synced(metrics.Error)
		r.failures.log(logger, key.Key(), err)
	}
	return err
}

// sync plans a key, carries the plan out unless it must wait, and reports it.
func (r *runner) sync(ctx context.Context, key plan.CompactKey) error {
	began, queueKey := time.Now(), plan.QueueKey{Queue: r.name, Key: key}
	p, err := r.plan(ctx, key.Key())
	if errors.Is(err, workqueue.ErrHeavy) {
		return err
	}
	if err != nil && len(p.Findings) == 0 {
		// Otherwise the Warnings of the last plan stay until there is a new one.
		if unread, isRead := errors.AsType[*content.ReadError](err); isRead && r.failures.deservesWarning(key, began, err) {
			r.reporter.SetWarnings(queueKey, []plan.Finding{plan.AboutUnread(unread).Warning(plan.ReadFailed, "cannot read the object: %v", unread.Err)})
		}
		return err
	}

	due, wait := r.pace(key, p)
	if err == nil {
		var failures []plan.Finding
		failures, err = r.carryOut(ctx, key, p, due)
		p.Findings = append(p.Findings, failures...)
	}
	if err == nil {
		r.failures.forget(key)
		discountDeletes(p.Gauges, key.Key().Ref, due)
	}
	contested := r.contention.ContestedFor(key)
	if contested > 0 {
		p.Findings = append(p.Findings, p.EventSubject.Warning(plan.Contested,
			"another writer keeps undoing keyferry's writes, so keyferry now writes at most every %s; the object's managedFields name that writer",
			contestedInterval).For(key.Key().Ref))
	}
	r.reporter.Planned(queueKey, p)

	for _, delay := range []time.Duration{wait, contested, p.Recheck} {
		if delay > 0 {
			r.queue.AddAfter(key, delay)
		}
	}
	if err == nil && p.Incomplete {
		return errIncomplete
	}
	return err
}

// plan makes a plan for which each namespace was wholly in the caches, or wholly unknown. So a controller
// need not care that a namespace of --namespaces comes and goes one resource at a time.
func (r *runner) plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	coverage := r.caches.Coverage()
	if coverage.IsEntering(key.Namespace) {
		return plan.Plan{}, errCoverageChanged
	}
	p, err := plan.Make(ctx, r.controller, key)
	r.enqueue(p.Next)
	if r.caches.Coverage() != coverage {
		return plan.Plan{}, errCoverageChanged
	}
	return p, err
}

// pace shows the plan to all that can make a write wait. It returns the steps that are due, and how long the others must wait.
func (r *runner) pace(key plan.CompactKey, p plan.Plan) (due []plan.Step, wait time.Duration) {
	delay := r.delays.Observe(key, p.Delay)
	pause := max(r.recentWrites.Observe(key, p.TargetVersion), r.contention.Observe(key, p.DesiredState))
	for _, step := range p.Steps {
		stepWait := max(delay, pause)
		if step.Immediate {
			stepWait = pause
		}
		if step.Write == nil || stepWait == 0 {
			due = append(due, step)
		} else {
			wait = max(wait, stepWait)
		}
	}
	return due, wait
}

// discountDeletes takes the deletions that were just made off those that the plan counts as pending.
func discountDeletes(gauges metrics.Gauges, source object.Ref, made []plan.Step) {
	pending := metrics.Series{Gauge: metrics.PendingDeletions, Object: source}
	for _, step := range made {
		switch {
		case step.Action != plan.Delete:
		case gauges[pending] > 1:
			gauges[pending]--
		default:
			delete(gauges, pending)
		}
	}
}

// carryOut takes the steps. It returns a Warning for each that keeps failing, and the first error.
func (r *runner) carryOut(ctx context.Context, key plan.CompactKey, p plan.Plan, steps []plan.Step) (failures []plan.Finding, first error) {
	for _, step := range steps {
		if step.Write == nil {
			r.contention.Reached(key, p.DesiredState, false)
			continue
		}
		began := time.Now()
		if err := r.write(ctx, step); err != nil {
			first = cmp.Or(first, err)
			if r.failures.deservesWarning(key, began, err) {
				failures = append(failures, p.EventSubject.Warning(plan.WriteFailed, "cannot %s: %v", step.Action, err).For(step.Target))
			}
			continue
		}
		r.recentWrites.Wrote(key, p.TargetVersion, step.Action)
		r.contention.Reached(key, p.DesiredState, true)
		r.reporter.Wrote(ctx, p.EventSubject, step)
	}
	return failures, first
}

func (r *runner) write(ctx context.Context, step plan.Step) error {
	if !r.freshness.isCurrent() {
		return errStaleCache
	}
	if err := leader.Check(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return step.Write(ctx)
}
