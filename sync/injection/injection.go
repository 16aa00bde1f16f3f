// Package injection keeps a CA bundle in each Secret and ConfigMap that asks for one.
package injection

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/trustbundle"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "injection"

type injector struct {
	plan.Deliverer
	graph  sources.Graph
	memory *trustbundle.Memory
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	i := &injector{graph: sources.GraphOf(caches), memory: trustbundle.NewMemory()}
	i.Deliverer = fill.New(caches, w, fill.Config{Producers: []fill.Producer{caBundle}, Recall: i.recall})
	factory.Observe(i.graph.Objects.Cache, i.remember)
	return func() plan.Controller { return i }
}

// remember also runs in a standby, which may have to repair a target that was replaced just before it took over.
func (i *injector) remember(change factory.Change[*informers.Object]) {
	asks := func(o *informers.Object) bool {
		return o != nil && (o.Rules.Injection() != nil || o.Rules.HasOwnError(annotations.Injecting))
	}
	if asks(change.After) {
		if target, hasData := informers.AsLoaded(change.After); hasData {
			i.saw(target)
		}
	} else if asks(change.Before) {
		i.memory.Gone(change.Before.Ref())
	}
}

func (i *injector) saw(target *informers.Loaded) {
	if injection := target.Rules.Injection(); injection != nil {
		i.memory.Saw(target.Ref(), injection, target.Data[injection.Key])
	}
}

func (i *injector) recall(ctx context.Context, target *informers.Loaded, inputs []sources.Input) (recalled fill.Recalled, err error) {
	// The handler sees no data of a target that is too large for the cache.
	if cached := i.graph.Objects.Get(target.Ref()); cached != target.Cached() && cached != nil && cached.ResourceVersion == target.ResourceVersion {
		i.saw(target)
	}
	injection := target.Rules.Injection()
	recalled.Bundle, err = trustbundle.Inherited(ctx, i.graph.Objects, injection, i.memory.OrLast(target.Ref(), target.Data[injection.Key]), inputs)
	return recalled, err
}

// Overlaps makes the injector a trustbundle.Overlapper.
func (i *injector) Overlaps(ctx context.Context, source object.Ref) ([]trustbundle.Overlap, error) {
	var all []trustbundle.Overlap
	for _, cached := range i.graph.Naming(source) {
		injection := cached.Rules.Injection()
		for _, link := range trustbundle.OverlappingLinks(injection) {
			if link.Source != source || cached.HasTooManyFields() || !i.graph.Serves(cached.Ref(), link) {
				continue
			}
			target, err := i.graph.Objects.Load(ctx, cached)
			if err != nil {
				return nil, err
			}
			all = append(all, trustbundle.Overlap{Key: link.Key, Bundle: target.Data[injection.Key]})
		}
	}
	return all, nil
}

// OverlapTrigger makes the injector a trustbundle.Overlapper.
func (i *injector) OverlapTrigger(affected func(object.Ref, plan.Work)) plan.Trigger {
	return plan.On(i.graph.Objects.Cache, func(o *informers.Object, work plan.Work) {
		for _, link := range trustbundle.OverlappingLinks(o.Rules.Injection()) {
			affected(link.Source, work)
		}
	})
}
