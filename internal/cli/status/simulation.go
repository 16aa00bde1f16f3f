package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// maxRounds is well above what the longest chain of pulls and a push take.
const maxRounds = 100

// simulation carries plans out in memory, to show all that would follow from applying some files.
// It changes only the caches, and never calls a step's Write.
type simulation struct {
	overlay *factory.Overlay
	// objects is the cache of Secrets and ConfigMaps.
	objects   informers.Objects
	functions []plan.Function
}

// outcome is an item of the report, and what tells it from one that reads the same.
type outcome struct {
	item   Item
	result plan.Fingerprint
}

// pending is a write to a Secret or ConfigMap, which other plans may depend on.
type pending struct {
	outcome
	content *object.Content
}

// Widenings is called on the caches as they would be without the files. What it returns is called as they would be with them, and finds what that lets out.
type Widenings func(context.Context) (func() ([]Item, error), error)

// Compare returns what the daemon would do and report with the applied objects, and would not
// without them. The caches no longer follow the cluster afterwards.
func Compare(ctx context.Context, caches *informers.Caches, functions []plan.Function, applied *manifest.Result, widenings Widenings, unabridged bool) (*Report, error) {
	s := simulation{overlay: factory.NewOverlay(caches.Factory()), objects: caches.Objects(), functions: functions}
	without, err := s.settle(ctx)
	if err != nil {
		return nil, err
	}
	findWidenings, err := widenings(ctx)
	if err != nil {
		return nil, err
	}
	s.overlay.Reset()
	byRef := map[object.Ref]*manifest.AppliedObject{}
	for _, a := range applied.Objects {
		byRef[a.Ref] = a
		if a.Change != manifest.Unchanged {
			s.overlay.Put(a.Ref, a.Raw)
		}
	}
	with, err := s.settle(ctx)
	if err != nil {
		return nil, err
	}

	widened, err := findWidenings()
	if err != nil {
		return nil, err
	}
	added := append(itemsOf(with.Difference(without)), widened...)
	if slices.ContainsFunc(applied.Objects, func(a *manifest.AppliedObject) bool { return a.HasStandIns }) {
		s.doubtData(added, applied)
	}
	status := NewReport(added, unabridged)
	status.Applied, status.Resolved = applied, resolved(without, with)
	for i, item := range status.Items {
		if a := byRef[item.Object]; a != nil && !item.IsPending() {
			status.Items[i].Location = new(a.LineOf(item.Annotation))
		}
	}
	return status, nil
}

// doubtData lowers the Warnings that a made-up value can cause to notes, except on an object whose own data is known and is all that it has.
func (s simulation) doubtData(items []Item, applied *manifest.Result) {
	isCertain := map[object.Ref]bool{}
	for _, a := range applied.Objects {
		if a.Ref.HoldsData() && !a.HasStandIns {
			cached := s.objects.Get(a.Ref)
			isCertain[a.Ref] = cached != nil && !cached.Rules.AsksToBeFilled()
		}
	}
	for i, item := range items {
		if item.Outcome == plan.Blocked && slices.Contains(plan.DataReasons, item.Reason) && !isCertain[item.Object] {
			items[i].Outcome, items[i].Reason = plan.Note, plan.UnknownData
			items[i].Message = "it may depend on values that the files do not have, so the preview cannot tell what becomes of it"
		}
	}
}

func itemsOf(outcomes sets.Set[outcome]) []Item {
	items := sets.New[Item]()
	for o := range outcomes {
		items.Insert(o.item)
	}
	return items.UnsortedList()
}

// resolved leaves out a write that is still made, only with other data.
func resolved(without, with sets.Set[outcome]) []Item {
	remaining := sets.New(itemsOf(with)...)
	items := slices.DeleteFunc(itemsOf(without), remaining.Has)
	return Distinct(items)
}

// settle plans and writes until no Secret or ConfigMap is left to write. It returns those writes, and what the last plans say.
func (s simulation) settle(ctx context.Context) (sets.Set[outcome], error) {
	all := sets.New[outcome]()
	for range maxRounds {
		writes, others, err := s.plan(ctx)
		if err != nil || len(writes) == 0 {
			return all.Insert(others...), err
		}
		for _, w := range firstDue(writes) {
			all.Insert(w.outcome)
			if err := s.write(ctx, w); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("the cluster would not come to rest within %d rounds of writes", maxRounds)
}

func (s simulation) plan(ctx context.Context) (writes []pending, others []outcome, err error) {
	latest := map[plan.QueueKey][]pending{}
	err = PlanAll(ctx, s.functions, func(key plan.QueueKey, p plan.Plan) {
		delete(latest, key)
		for i, item := range ItemsOf(key.Queue, p) {
			found := pending{outcome: outcome{item: item}}
			if item.IsPending() {
				found.content, found.result = p.Steps[i].Content, resultOf(p, p.Steps[i])
			}
			if item.Outcome != InSync {
				latest[key] = append(latest[key], found)
			}
		}
	})
	for _, all := range latest {
		for _, found := range all {
			if found.content != nil || found.item.Outcome == plan.Outcome(plan.Delete) && found.item.Target.HoldsData() {
				writes = append(writes, found)
			} else {
				others = append(others, found.outcome)
			}
		}
	}
	return writes, others, err
}

func resultOf(p plan.Plan, step plan.Step) plan.Fingerprint {
	if step.Content == nil {
		return p.DesiredState
	}
	content := step.Content
	return plan.FingerprintOfData(content.Data) ^ plan.FingerprintOf(string(content.Type), labels.Set(content.Labels).String(), labels.Set(content.Annotations).String())
}

// firstDue returns the writes without a delay if there are any. It has one for each target, since a second would be planned again.
func firstDue(writes []pending) []pending {
	slices.SortFunc(writes, func(a, b pending) int {
		return cmp.Or(a.item.Target.Compare(b.item.Target), cmp.Compare(a.item.Queue, b.item.Queue))
	})
	waits := func(w pending) bool { return w.item.DelaySeconds > 0 }
	if slices.ContainsFunc(writes, func(w pending) bool { return !waits(w) }) {
		writes = slices.DeleteFunc(writes, waits)
	}
	return slices.CompactFunc(writes, func(a, b pending) bool { return a.item.Target == b.item.Target })
}

func (s simulation) write(ctx context.Context, w pending) error {
	target := w.item.Target
	if w.content == nil {
		s.overlay.Delete(target)
		return nil
	}
	current, err := s.objects.Load(ctx, s.objects.Get(target))
	if err != nil {
		return err
	}
	meta, immutable := metav1.ObjectMeta{UID: uuid.NewUUID(), CreationTimestamp: metav1.Now()}, false
	if current != nil {
		immutable = current.Immutable
		if w.item.Outcome != plan.Outcome(plan.Replace) {
			meta = current.Meta()
		}
	}
	s.overlay.Put(target, writer.Render(target, meta, *w.content, immutable))
	return nil
}
