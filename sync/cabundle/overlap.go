package cabundle

import (
	"context"

	"github.com/keyferry/keyferry/informers/cabundles"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/trustbundle"
)

// Overlaps makes the injector a trustbundle.Overlapper.
func (i *injector) Overlaps(_ context.Context, source object.Ref) ([]trustbundle.Overlap, error) {
	var all []trustbundle.Overlap
	for _, target := range i.targetsBySource.Get(source) {
		for _, link := range trustbundle.OverlappingLinks(target.Rules.Injection) {
			if link.Source == source && len(target.Fields) > 0 && i.graph.Serves(target.Ref(), link) {
				all = append(all, trustbundle.Overlap{Key: link.Key, Bundle: target.Fields[0].Bundle})
			}
		}
	}
	return all, nil
}

// OverlapTrigger makes the injector a trustbundle.Overlapper.
func (i *injector) OverlapTrigger(affected func(object.Ref, plan.Work)) plan.Trigger {
	return plan.On(i.targets, func(target *cabundles.Target, work plan.Work) {
		if target.Rules != nil {
			for _, link := range trustbundle.OverlappingLinks(target.Rules.Injection) {
				affected(link.Source, work)
			}
		}
	})
}
