package sync

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/report"
	"github.com/keyferry/keyferry/workqueue"
)

const (
	// planTimeout allows for a gateway's listing; writeTimeout for a slow admission webhook.
	planTimeout  = 2 * time.Minute
	writeTimeout = 35 * time.Second
	// patience is how often a write may fail for a passing cause, about 3 s, before it is a Warning.
	patience = 5
)

// runner works off one function's queue.
type runner struct {
	function Function
	queue    *workqueue.Queue[plan.Key, object.Ref]
	metrics  metrics.Queue
	board    *report.Board
	pacer    *pacer
}

func newRunner(function Function, registry *metrics.Registry, board *report.Board) *runner {
	return &runner{
		function: function,
		queue:    workqueue.New[plan.Key, object.Ref](function.Queue(), registry.Workqueues()),
		metrics:  registry.Queue(function.Queue()),
		board:    board,
		pacer:    newPacer(),
	}
}

func (r *runner) run(ctx context.Context, workers int) {
	logger := klog.FromContext(ctx).WithValues("queue", r.function.Queue())
	// Watch fails only because ctx has ended, and then Run just winds the queue up.
	if r.function.Watch(ctx, r.enqueue) == nil {
		logger.Info("Starting workers", "count", workers)
	}
	r.queue.Run(klog.NewContext(ctx, logger), workers, r.handle)
}

func (r *runner) enqueue(work plan.Work) {
	for key, cause := range work {
		r.queue.Add(key, cause)
	}
}

// handle is the one place that logs and counts how a sync ended.
func (r *runner) handle(ctx context.Context, key plan.Key) error {
	err := r.sync(ctx, key)
	switch logger := klog.FromContext(ctx); {
	case ctx.Err() != nil:
	case err == nil:
		r.metrics.Synced(metrics.Success)
	case errors.Is(err, plan.ErrRefused):
		r.metrics.Synced(metrics.Error)
		logger.V(2).Info("Still refused", "key", key.String(), "err", err) // the Warning was logged
	case errors.Is(err, plan.ErrOutdated):
		r.metrics.Synced(metrics.Retry)
		logger.V(2).Info("Planning again", "key", key.String(), "err", err)
	default:
		r.metrics.Synced(metrics.Error)
		logger.Error(err, "Sync failed and will be retried", "key", key.String())
	}
	return err
}

func (r *runner) sync(ctx context.Context, key plan.Key) error {
	p, err := planInTime(ctx, r.function, key)
	r.enqueue(p.Next)
	if err != nil && len(p.Findings) == 0 {
		return err // what was posted before still stands
	}

	wait := r.pacer.wait(key, p)
	if wait <= 0 && err == nil {
		err = r.carryOut(ctx, key, &p)
	}
	contest := r.pacer.contestedFor(key)
	if contest > 0 {
		p.Findings = append(p.Findings, p.Owner.Warning(plan.Contested,
			"another writer keeps undoing keyferry's writes, which now come at most every %s; its managedFields name that writer",
			contestedInterval).For(key.Ref))
	}
	r.board.Post(report.Origin{Queue: r.function.Queue(), Key: key}, p)

	for _, delay := range []time.Duration{wait, contest, p.Recheck} {
		if delay > 0 {
			r.queue.AddAfter(key, delay)
		}
	}
	return err
}

func planInTime(ctx context.Context, function Function, key plan.Key) (plan.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	return function.Plan(ctx, key)
}

// carryOut takes every step, adds a Warning for each that fails for good, and returns the first error.
func (r *runner) carryOut(ctx context.Context, key plan.Key, p *plan.Plan) error {
	var first error
	for _, step := range p.Steps {
		var err error
		if step.Write != nil {
			err = write(ctx, step)
		}
		first = cmp.Or(first, err)
		switch {
		case err == nil:
			r.pacer.achieved(key, step.Write != nil)
		case errors.Is(err, plan.ErrRefused), r.queue.Failures(key) >= patience && !errors.Is(err, plan.ErrOutdated):
			p.Findings = append(p.Findings, p.Owner.Warning(plan.WriteFailed, "cannot %s: %v", step.Action, err).For(step.Target))
		}
	}
	return first
}

func write(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := step.Write(ctx); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Wrote", "action", step.Action, "target", step.Target.String(), "source", step.Source.String())
	return nil
}
