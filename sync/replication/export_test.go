package replication

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/brake"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// The tests are in a package of their own, because the harness imports this one.

// Inspected is a controller with the methods by which tests look inside it.
type Inspected struct{ *replicator }

func Inspect(controller plan.Controller) Inspected {
	return Inspected{controller.(*replicator)}
}

var Rows = len(decisionTable)

// Decide returns the row of decisionTable that the target takes, and the decision in words.
func (r Inspected) Decide(ctx context.Context, target object.Ref) (row int, decided string, err error) {
	s, err := r.observe(ctx, target)
	if err != nil {
		return 0, "", err
	}
	return rowFor(s), describe(decide(s)), nil
}

// describe gives a decision as "action Reason", and the reasons of its Warnings and notes.
func describe(d decision) string {
	parts := []string{string(d.action), string(d.why.Reason)}
	if d.delay.Duration > 0 {
		parts = append(parts, "after "+d.delay.Duration.String())
	}
	for _, finding := range d.findings {
		kind := "Warning"
		if !finding.IsWarning() {
			kind = "note"
		}
		parts = append(parts, fmt.Sprintf("%s:%s@%s", kind, finding.Reason, finding.Subject.Path()))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// SeeAlive leaves the memory as it is when the source has left the cache, and its handler has not run yet.
func (r Inspected) SeeAlive(source object.Ref) {
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	r.memory.sources[source] = &lastSeen{}
}

// CountLeaving tells the source's counter of the changed copies, and returns how many copies it finds leaving.
func (r Inspected) CountLeaving(ctx context.Context, source object.Ref, changed ...object.Ref) (int, error) {
	for _, replica := range changed {
		r.counters.copyChanged(source, replica)
	}
	count, err := r.countFor(ctx, source)
	return count.leaving, err
}

// WhileHandlerWaits runs change while the handler of Secrets and ConfigMaps waits for a lock.
func (r Inspected) WhileHandlerWaits(change func(informers.Objects, informers.Cache[*informers.Namespace])) {
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	change(r.objects, r.namespaces)
}

// DecideAround is Decide, with change run after the target and its source have been read, and before the source's copies are counted.
func (r Inspected) DecideAround(ctx context.Context, source, target object.Ref, change func()) (decided string, err error) {
	counter := r.counters.lock(source)
	isReported := false
	takeChanges := func() {
		_ = counter.leavingCopies.Recount(func() []object.Ref { return nil }, func(ref object.Ref) (brake.Share, error) {
			isReported = isReported || ref == target
			return brake.Share{}, nil
		})
	}
	takeChanges()
	isReported = false
	var deciding sync.WaitGroup
	deciding.Go(func() { _, decided, err = r.Decide(ctx, target) })
	// The plan reports its target as changed just before it waits for the counter.
	for ; !isReported; takeChanges() {
		runtime.Gosched()
	}
	counter.leavingCopies.ChangedAll()
	change()
	counter.mu.Unlock()
	deciding.Wait()
	return decided, err
}
