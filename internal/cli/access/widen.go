package access

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// queue heads the items of status -f that this package finds.
const queue = "access"

// Snapshot is who may get what at one moment.
type Snapshot struct {
	offers map[object.Ref][]offer
	labels map[string]labels.Set
}

// Snapshot reads the caches as they are now.
func (s *Surveyor) Snapshot(ctx context.Context) (Snapshot, error) {
	v := s.newView()
	// Nothing is taken from a copy, so no offer lies behind one.
	for source, targets := range v.filled {
		v.filled[source] = slices.DeleteFunc(targets, func(o *informers.Object) bool { return o.Rules.IsCopy() })
	}
	snapshot := Snapshot{offers: map[object.Ref][]offer{}, labels: map[string]labels.Set{}}
	for _, namespace := range v.namespaces {
		snapshot.labels[namespace.Name] = namespace.Labels
	}
	for _, ref := range v.candidates() {
		found, err := v.follow(ctx, ref)
		if err != nil {
			return Snapshot{}, err
		}
		snapshot.offers[ref] = found.offers
	}
	return snapshot, nil
}

// Widenings returns an item for each offer that lets out what the earlier snapshot did not.
func (after Snapshot) Widenings(before Snapshot) []status.Item {
	var items []status.Item
	for source, offers := range after.offers {
		for _, o := range offers {
			item := status.Item{Queue: queue, Outcome: plan.Widen, Object: source}
			if o.via == (object.Ref{}) {
				item.Annotation = o.audience.Annotation()
			}
			by := Item{By: o.by, Via: o.via}.by()
			switch c := compare(source, o, before, after); {
			case c.reachesMore && c.newNamespace != "":
				item.Reason, item.Message = plan.ReachesMore, fmt.Sprintf("more namespaces may get it, such as %s: %s, by %s", c.newNamespace, cell(o.audience.String()), by)
			case c.reachesMore:
				item.Reason, item.Message = plan.ReachesMore, fmt.Sprintf("more objects or namespaces may get it, once they exist: %s, by %s", cell(o.audience.String()), by)
			case len(c.newKeys) > 0:
				item.Reason, item.Message = plan.MoreKeys, fmt.Sprintf("%s may also get %s, by %s", cell(o.audience.String()), cell(strings.Join(sets.List(c.newKeys), ",")), by)
			default:
				continue
			}
			items = append(items, item)
		}
	}
	return items
}

// comparison is what one offer adds to the earlier offers of its source.
type comparison struct {
	reachesMore bool
	// newNamespace is the first of the existing namespaces that only the new offer reaches, if there is any.
	newNamespace string
	newKeys      sets.Set[string]
}

// compare tries the offers on the namespaces that exist, and on examples of their patterns. So "team-*" in place of "team-a" widens even if team-a is the only team.
func compare(source object.Ref, next offer, before, after Snapshot) comparison {
	c, earlier := comparison{newKeys: sets.New[string]()}, before.offers[source]
	// try takes one target that the new offer reaches. It reports whether no earlier offer did.
	try := func(had func(i int) bool) (isNew bool) {
		keys, isNew := sets.New(next.keys...), true
		for i, o := range earlier {
			if had(i) {
				isNew = false
				keys.Delete(o.keys...).Delete(certificates)
			}
		}
		c.reachesMore = c.reachesMore || isNew
		if !isNew {
			c.newKeys.Insert(keys.UnsortedList()...)
		}
		return isNew
	}
	examples, reached, knownRegexps := next.audience.Examples(), make([]func(string, labels.Set) bool, len(earlier)), sets.New[string]()
	newRegexps := examples.Regexps
	for i, o := range earlier {
		theirs := o.audience.Examples()
		examples.Targets, examples.Labels, reached[i] = append(examples.Targets, theirs.Targets...), append(examples.Labels, theirs.Labels...), o.audience.Reaches()
		knownRegexps.Insert(theirs.Regexps...)
	}
	reaches := next.audience.Reaches()
	for name, present := range after.labels {
		if name == source.Namespace || !reaches(name, present) {
			continue
		}
		previous, existed := before.labels[name]
		if try(func(i int) bool { return existed && reached[i](name, previous) }) && (c.newNamespace == "" || name < c.newNamespace) {
			c.newNamespace = name
		}
	}
	for _, target := range append(examples.Targets, object.Ref{Namespace: match.AnyName, Name: match.AnyName}) {
		for _, set := range append(examples.Labels, nil) {
			if target.Namespace != source.Namespace && next.audience.Has(target, set) {
				try(func(i int) bool { return earlier[i].audience.Has(target, set) })
			}
		}
	}
	// Nobody can tell what a new regular expression adds, unless everyone had the data already.
	if !knownRegexps.HasAll(newRegexps...) {
		try(func(i int) bool { return earlier[i].audience.String() == "*" })
	}
	return c
}
