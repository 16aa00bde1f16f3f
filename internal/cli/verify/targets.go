package verify

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// chain is the source and all its targets.
type chain struct {
	verdicts map[object.Ref]Verdict
	// inNamespace has what the Pods of each namespace are judged by.
	inNamespace map[string]*offer
}

// offer is what one namespace has of the value.
type offer struct {
	holders map[annotations.LocalRef]holder
	// pullSecrets has the names that keyferry has attached to each ServiceAccount.
	pullSecrets map[string][]string
}

// holder is a Secret or ConfigMap of the chain.
type holder struct {
	hasValue, isImmutable bool
	// arrived is no earlier than the last change of its data, to the second. It is zero if that is not known.
	arrived time.Time
	version string
	rules   *annotations.Rules
}

func (c chain) offerIn(namespace string) *offer {
	if c.inNamespace[namespace] == nil {
		c.inNamespace[namespace] = &offer{holders: map[annotations.LocalRef]holder{}, pullSecrets: map[string][]string{}}
	}
	return c.inNamespace[namespace]
}

func (c chain) addHolder(o *informers.Object, arrived time.Time) {
	c.offerIn(o.Namespace).holders[annotations.LocalRef{Kind: o.Ref().Kind, Name: o.Name}] = holder{
		hasValue: c.verdicts[o.Ref()].Outcome == Current, isImmutable: o.IsImmutable(), arrived: arrived, version: o.ResourceVersion, rules: o.Rules,
	}
}

func (c chain) items() []Item {
	var items []Item
	for ref, v := range c.verdicts {
		items = append(items, Item{Verdict: v, Object: ref})
	}
	return items
}

var hasValue = verdict(Current, HasValue, "it has the value")

func (v Verifier) followChain(ctx context.Context, source *informers.Loaded, links []explain.LinkState) (chain, error) {
	c := chain{verdicts: map[object.Ref]Verdict{source.Ref(): hasValue}, inNamespace: map[string]*offer{}}
	// A write that only removes a key leaves no time on the source. The first target that has the same data shows how late it can have been.
	var firstSeen time.Time
	for _, link := range links {
		if !link.IsConnected() || link.Target == source.Ref() {
			continue
		}
		target, isEqual, err := v.compare(ctx, link)
		if err != nil {
			return c, err
		}
		// Anyone can name a source. Such an object is no target until it has been given data.
		if target != nil && len(target.Data) == 0 && link.Reason == plan.SourceUnavailable {
			continue
		}
		found := judgeTarget(link, isEqual, c.verdicts[link.Source])
		if other, isKnown := c.verdicts[link.Target]; !isKnown || found.compare(other) < 0 {
			c.verdicts[link.Target] = found
		}
		if target != nil {
			c.addHolder(target.Cached(), target.Changed())
		}
		if link.Target.Kind == object.ServiceAccount && link.Outcome == status.InSync {
			accounts := c.offerIn(link.Target.Namespace).pullSecrets
			accounts[link.Target.Name] = append(accounts[link.Target.Name], link.Source.Name)
		}
		if isEqual && link.Source == source.Ref() && (firstSeen.IsZero() || target.Changed().Before(firstSeen)) {
			firstSeen = target.Changed()
		}
	}
	arrived := source.Changed()
	if firstSeen.After(arrived) {
		arrived = firstSeen
	}
	c.addHolder(source.Cached(), arrived)
	return c, nil
}

// compare returns the link's target if it is a Secret or ConfigMap that exists, and whether it has the same data as its source.
func (v Verifier) compare(ctx context.Context, link explain.LinkState) (target *informers.Loaded, isEqual bool, err error) {
	if !link.Target.HoldsData() {
		return nil, false, nil
	}
	target, err = informers.Load(ctx, v.Objects, v.Objects.Get(link.Target))
	if err != nil || target == nil {
		return nil, false, err
	}
	source, err := informers.Load(ctx, v.Objects, v.Objects.Get(link.Source))
	return target, source != nil && maps.Equal(target.Data, source.Data), err
}

// judgeTarget is pure. ofSource is the verdict on the link's source.
func judgeTarget(link explain.LinkState, isEqual bool, ofSource Verdict) Verdict {
	switch {
	case link.Outcome != status.InSync && !isEqual:
		return verdict(Stale, LacksValue, "it lacks the value, and keyferry status has it as %s (%s)", link.Outcome, link.Reason)
	case ofSource.Outcome != Current:
		return verdict(Stale, LacksValue, "it is filled from an object that lacks the value")
	}
	return hasValue
}

// findNamesakes returns the objects that have the kind and name of the source or of a copy, and that keyferry does not fill.
func (v Verifier) findNamesakes(ctx context.Context, source *informers.Loaded, c chain) ([]Item, error) {
	names := sets.New(source.Name)
	for _, push := range source.Rules.Pushes() {
		names.Insert(push.Name)
	}
	var items []Item
	for _, o := range v.Objects.List() {
		if _, isInChain := c.verdicts[o.Ref()]; isInChain || o.Ref().Kind != source.Ref().Kind || !names.Has(o.Name) || len(o.Rules.Fills()) > 0 || o.HasTooManyFields() {
			continue
		}
		data, isCurrent, err := v.Objects.Peek(ctx, o)
		if err != nil {
			return nil, err
		}
		if !isCurrent {
			return nil, fmt.Errorf("%w: %s has changed", object.ErrOutdated, o.Ref())
		}
		found := verdict(Unrelated, OtherData, "keyferry does not fill it, and it has other data; if it is a copy made by hand, it may have an old value")
		if maps.Equal(data, source.Data) {
			found = verdict(Unrelated, EqualData, "keyferry does not fill it, and it has equal data; if it is a copy made by hand, it will miss the next value")
		}
		items = append(items, Item{Verdict: found, Object: o.Ref()})
	}
	return items, nil
}
