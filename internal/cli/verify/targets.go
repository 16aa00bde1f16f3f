package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// chain is the source, its targets, and whatever else has or may have had its data.
type chain struct {
	source   object.Ref
	verdicts map[object.Ref]Verdict
	// holders are what the Pods are judged by.
	holders map[object.Ref]holder
	// names are those that the source and its copies have.
	names sets.Set[string]
	// pullSecrets has the names that keyferry has attached to each ServiceAccount.
	pullSecrets map[object.Ref][]string
}

// holder is a Secret or ConfigMap that a Pod may have the data from.
type holder struct {
	holding     holding
	isImmutable bool
	// arrived is no earlier than the last change of its data, to the second. It is zero if that is not known.
	arrived time.Time
	// version is set for an object whose last write may have left no time.
	version string
	rules   *annotations.Rules
}

type holding uint8

const (
	holdsValue holding = iota
	lacksValue
	// mayLackValue is a namesake that keyferry does not fill.
	mayLackValue
	// isDeleted has the name of a copy, and does not exist.
	isDeleted
)

// add keeps the graver verdict.
func (c chain) add(ref object.Ref, v Verdict) {
	if other, isKnown := c.verdicts[ref]; !isKnown || v.compare(other) < 0 {
		c.verdicts[ref] = v
	}
}

func (c chain) addHolder(o *informers.Object, h holding) {
	c.holders[o.Ref()] = holder{holding: h, isImmutable: o.IsImmutable(), arrived: o.Changed(), rules: o.Rules}
}

func (c chain) items() []Item {
	var items []Item
	for ref, v := range c.verdicts {
		items = append(items, Item{Verdict: v, Object: ref})
	}
	return items
}

var hasValue = verdict(Current, HasValue, "it has the value")

func (v *Verifier) followChain(ctx context.Context, source *informers.Loaded, links []explain.LinkState) (chain, error) {
	c := chain{
		source: source.Ref(), verdicts: map[object.Ref]Verdict{source.Ref(): hasValue}, holders: map[object.Ref]holder{},
		names: sets.New(source.Name), pullSecrets: map[object.Ref][]string{},
	}
	for _, push := range slices.Concat(source.Rules.Pushes(), source.Rules.DisabledPushes()) {
		c.names.Insert(push.Name)
	}
	// A write that only removes a key leaves no time on the source. The first target that has the same data shows how late it can have been.
	var firstSeen time.Time
	for _, link := range links {
		// A namespace that a pattern matches and that does not accept the copy has only a note.
		if link.Target == source.Ref() || !link.IsConnected() && link.Outcome != plan.Blocked {
			continue
		}
		target, isEqual, err := v.compare(ctx, link)
		if err != nil {
			return c, err
		}
		found := judgeTarget(link, target, isEqual, c.verdicts[link.Source])
		c.add(link.Target, found)
		if target != nil && link.IsConnected() {
			c.addHolder(target.Cached(), holdingBy(c.verdicts[link.Target], isEqual))
		}
		if link.Target.Kind == object.ServiceAccount && link.Outcome == status.InSync {
			c.pullSecrets[link.Target] = append(c.pullSecrets[link.Target], link.Source.Name)
		}
		if isEqual && link.IsConnected() && link.Source == source.Ref() && (firstSeen.IsZero() || target.Changed().Before(firstSeen)) {
			firstSeen = target.Changed()
		}
	}

	own := holder{isImmutable: source.Immutable, arrived: source.Changed(), version: source.ResourceVersion, rules: source.Rules}
	if firstSeen.After(own.arrived) {
		own.arrived = firstSeen
	}
	c.holders[source.Ref()] = own
	return c, nil
}

func holdingBy(v Verdict, isEqual bool) holding {
	switch {
	case v.Outcome == Stale:
		return lacksValue
	case v.Outcome == Current || isEqual:
		return holdsValue
	}
	return mayLackValue
}

// compare returns the link's target if it is a Secret or ConfigMap that exists, and whether it has the same data as its source.
func (v *Verifier) compare(ctx context.Context, link explain.LinkState) (target *informers.Loaded, isEqual bool, err error) {
	if !link.Target.HoldsData() || v.objects.Get(link.Target) != nil && v.objects.Get(link.Target).HasTooManyFields() {
		return nil, false, nil
	}
	target, err = v.objects.Load(ctx, v.objects.Get(link.Target))
	if err != nil || target == nil {
		return nil, false, err
	}
	source, err := v.objects.Load(ctx, v.objects.Get(link.Source))
	return target, source != nil && maps.Equal(target.Data, source.Data), err
}

// judgeTarget is pure. The target is nil unless it is a Secret or ConfigMap that exists, and ofSource is the verdict on the link's source.
func judgeTarget(link explain.LinkState, target *informers.Loaded, isEqual bool, ofSource Verdict) Verdict {
	isBlocked := link.Outcome == plan.Blocked || link.Reason == plan.Frozen
	switch {
	case isBlocked && (isEqual || !link.IsConnected() || target != nil && len(target.Data) == 0):
		return verdict(Unknown, Blocked, "keyferry cannot keep it current, and keyferry status has it as %s (%s)", link.Outcome, link.Reason)
	case link.Outcome != status.InSync && !isEqual:
		return verdict(Stale, LacksValue, "it lacks the value, and keyferry status has it as %s (%s)", link.Outcome, link.Reason)
	case ofSource.Outcome == Stale:
		return verdict(Stale, LacksValue, "it is filled from an object that lacks the value")
	case link.KeepsDroppedRoots:
		return verdict(Stale, DroppedRoot, "it still trusts a certificate that its sources have dropped; once nothing needs that, set keyferry.io/ca-overlap to false for a moment")
	}
	return hasValue
}

// judgeSource says whether the source's present value is the one that is meant, and can leave it. It is pure.
func judgeSource(source *informers.Loaded, planned explain.Chain) Verdict {
	const halfBuilt = "its own data is not current, and keyferry status has it as %s (%s)"
	for _, link := range planned.Inbound {
		if link.IsConnected() && link.Outcome != status.InSync {
			return verdict(Stale, HalfBuilt, halfBuilt, link.Outcome, link.Reason)
		}
	}
	found := hasValue
	for _, item := range planned.Own {
		// The copies that the brake holds are judged one by one.
		isHarmless := item.Reason == plan.UnsupportedAnnotation || item.Reason == plan.DeletionHeld
		switch {
		case item.IsPending(), item.Reason == plan.TemplateFailed, item.Reason == plan.GeneratedValueLost:
			return verdict(Stale, HalfBuilt, halfBuilt, item.Outcome, item.Reason)
		case item.Outcome == plan.Blocked && !isHarmless, item.Reason == plan.NothingSelected, item.Reason == plan.DialectOff:
			found = verdict(Unknown, Blocked, "its value may not go where it should, and keyferry status has it as %s (%s)", item.Outcome, item.Reason)
		}
	}
	if _, err := sources.Export(source); err != nil && found == hasValue {
		return verdict(Unknown, Blocked, "nothing is taken from it: %v", err)
	}
	return found
}
