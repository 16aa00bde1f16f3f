package trustbundle

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// A target that is created during an overlap needs the old root that its siblings have. It cannot take that from a sibling, whose tenant may have added
// a root of its own. So the source's history records the certificates that the source itself has offered, for as long as every sibling still holds them.

// maxRoots is in bytes, for one key. Past it, the history has only the certificates that the source offers now.
const maxRoots = 256 << 10

// Overlap is a target with overlap, as its source sees it.
type Overlap struct {
	// Key is the one that it injects, or annotations.AllKeys.
	Key    string
	Bundle object.Value
}

// Overlapper is a controller whose targets can have overlap.
type Overlapper interface {
	// Overlaps returns those that the source consents to.
	Overlaps(ctx context.Context, source object.Ref) ([]Overlap, error)
	// OverlapTrigger is the cache of the targets. It calls affected with each source of one that has overlap.
	OverlapTrigger(affected func(source object.Ref, work plan.Work)) plan.Trigger
}

// OverlappingLinks returns those of the injection, which may be nil, if it has overlap.
func OverlappingLinks(injection *annotations.Injection) []annotations.Link {
	if injection == nil || !injection.Overlap {
		return nil
	}
	return injection.Fill().Links
}

// NextRoots returns what the history is to hold in place of the recorded roots. It is pure.
func NextRoots(source *informers.Loaded, recorded map[string]history.Slot, overlaps []Overlap, now time.Time) map[string]history.Slot {
	bundles := map[string]sets.Set[object.Value]{}
	for _, overlap := range overlaps {
		bundles[overlap.Key] = insert(bundles[overlap.Key], overlap.Bundle)
	}
	var next map[string]history.Slot
	for key, distinct := range bundles {
		offered := offeredUnder(source, key)
		dropped := certs.Salvage(recorded[key].Reveal()).Without(offered).Unexpired(now)
		for bundle := range distinct {
			// Whoever takes a root out of one target means to stop trusting it. A target that has no bundle yet says nothing.
			if len(dropped) > 0 && holdsCertificates(bundle) {
				dropped = dropped.Without(dropped.Without(certs.Salvage(bundle.Reveal())))
			}
		}
		text := slices.Concat(offered, dropped).PEM("")
		if len(text) > maxRoots {
			text = offered.PEM("")
		}
		if text != "" && len(text) <= maxRoots {
			if next == nil {
				next = map[string]history.Slot{}
			}
			next[key] = history.Slot{Value: object.NewValue(text)}
		}
	}
	return next
}

// offeredUnder returns nothing while the source gives a bundle no certificates under that key.
func offeredUnder(source *informers.Loaded, key string) certs.Bundle {
	keys, _ := selectKeys(sources.Input{Edge: sources.Edge{Link: annotations.Link{Key: key}}, Object: source})
	var offered certs.Bundle
	for _, k := range keys {
		trust, _ := k.parse()
		offered = append(offered, trust.Trusted...)
	}
	return certs.Join(offered)
}

// Inherited returns the bundle that a target with overlap starts from: its own if it has one, and else what the histories of its sources have.
func Inherited(ctx context.Context, objects informers.Objects, injection *annotations.Injection, own object.Value, inputs []sources.Input) (object.Value, error) {
	if !injection.Overlap || holdsCertificates(own) {
		return own, nil
	}
	var text strings.Builder
	for _, input := range inputs {
		stage, err := sources.StageOf(ctx, objects, input.Object)
		if err != nil {
			return own, err
		}
		if stage.History != nil {
			text.WriteString(stage.History.Roots[input.Key].Reveal())
		}
	}
	return object.NewValue(text.String()), nil
}
