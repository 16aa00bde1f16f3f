package generated

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/template"
)

// This file finds the objects that still hold what a Secret has lost.

// maxFollowed bounds the targets that are followed further down a chain.
const maxFollowed = 1000

// Finder is a view of the caches.
type Finder struct {
	graph  sources.Graph
	copies factory.Index[object.Ref, *informers.Object]
}

// FinderOf adds its indexes to the caches, which must not have started.
func FinderOf(caches *informers.Caches) Finder {
	graph := sources.GraphOf(caches)
	return Finder{graph: graph, copies: sources.Copies(graph.Objects.Cache)}
}

// findLoss adds those of the doubtful keys to the State that another object may have a value for.
func (f Finder) findLoss(ctx context.Context, s *State, doubtful []string, knowsOfNone bool) error {
	ref := s.source.Ref()
	if marked := f.graph.Holders.Get(ref); len(marked) > 0 {
		s.Holder = cmp.Or(s.Holder, slices.MinFunc(marked, informers.ByAge).Ref())
		if knowsOfNone {
			s.Lost = append(s.Lost, doubtful...)
			return nil
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	// A target that was last written by a release has no such mark.
	holdings, err := f.Holdings(ctx, s.source, doubtful)
	for _, holding := range holdings {
		if !slices.Contains(s.Lost, holding.Key) {
			s.Lost, s.Holder = append(s.Lost, holding.Key), cmp.Or(s.Holder, holding.In)
		}
	}
	s.Unknown = sources.UnknownFor(s.source.Cached(), f.graph.Objects.Coverage())
	return err
}

// Holding is a value in a target that came from a generated key.
type Holding struct {
	// Key is that of the Secret in which the value was generated.
	Key   string
	In    object.Ref
	Value object.Value
	// IsAsItWas is false for a value that has gone through a template or into a keystore.
	IsAsItWas bool
}

// carriers says, by the name under which an object has them, which generated keys went into its values.
type carriers map[string][]Holding

// Holdings follows the keys from the source through filters and templates, down every chain.
func (f Finder) Holdings(ctx context.Context, source *informers.Loaded, keys []string) ([]Holding, error) {
	type visit struct {
		*informers.Loaded
		carriers
	}
	first := carriers{}
	for _, key := range keys {
		first[key] = []Holding{{Key: key, IsAsItWas: true}}
	}
	var all []Holding
	seen, pending := sets.New(source.Ref()), []visit{{source, first}}
	for i := 0; i < min(len(pending), maxFollowed); i++ {
		from := pending[i].Cached()
		offered := pending[i].withBuilt(from)
		if i == 0 {
			// A source that has its URL still has not lost what went into that. It has only been told to generate one more part.
			maps.DeleteFunc(offered, func(name string, _ []Holding) bool { return !source.Data[name].Empty() })
		}
		offered = offered.through(from.Rules.Filters...)
		for _, cached := range slices.SortedFunc(slices.Values(slices.Concat(f.copies.Get(from.Ref()), f.graph.Naming(from.Ref()))), informers.ByAge) {
			if seen.Has(cached.Ref()) || cached.HasTooManyFields() {
				continue
			}
			target, err := f.graph.Objects.Load(ctx, cached)
			if err != nil {
				return nil, err
			}
			if held := f.takenBy(target, from, source.Ref(), offered); len(held) > 0 {
				all = append(all, held.in(target)...)
				seen.Insert(cached.Ref())
				if !cached.Rules.IsCopy() {
					pending = append(pending, visit{target, held})
				}
			}
		}
	}
	// The link to these is gone for now, so only the name of a key can tell.
	for _, cached := range f.graph.Holders.Get(source.Ref()) {
		if target, hasData := informers.AsLoaded(cached); hasData && !seen.Has(cached.Ref()) && target.Rules.Parts().Template == nil {
			all = append(all, first.in(target)...)
		}
	}
	return all, nil
}

// takenBy returns the keys that the target has had from one source. Anyone can name a source, so a link counts only
// if the source allows it, has an invalid annotation that may have done so, or is in the target's mark.
func (f Finder) takenBy(target *informers.Loaded, from *informers.Object, origin object.Ref, offered carriers) carriers {
	isVouchedFor := from.Rules.HasOwnError(annotations.Pushing|annotations.Consenting) ||
		slices.ContainsFunc(target.Rules.GeneratedIn, func(o annotations.Origin) bool { return o.Ref == origin })
	taken, written := carriers{}, annotations.WrittenKeys(target.Content())
	for _, fill := range target.Rules.Fills() {
		for _, link := range fill.Links {
			if link.Source != from.Ref() || !isVouchedFor && !f.graph.Serves(target.Ref(), link) {
				continue
			}
			arriving := offered
			switch {
			case fill.Method == annotations.ByInjection:
				continue
			case fill.Method == annotations.ByTemplate:
				arriving = offered.intoTemplate(target.Rules.Parts().Template, link.Name)
			case link.Filter != nil:
				arriving = offered.through(*link.Filter)
			}
			// A copy, and the target of a pull that replaces the data, have no list of keys.
			isListed := fill.Method != annotations.ByCopy && link.Pulls[0].Merge
			for name, holdings := range arriving {
				if !target.Data[name].Empty() && (!isListed || written.Has(name)) {
					taken[name] = holdings
				}
			}
		}
	}
	return taken
}

func (c carriers) through(filters ...annotations.Filter) carriers {
	passed := carriers{}
	for name, holdings := range c {
		for _, output := range annotations.OutputsOf(name, filters...) {
			passed[output] = holdings
		}
	}
	return passed
}

// add notes that the value under that name is made from the holdings, among other things.
func (c carriers) add(name string, holdings []Holding) {
	for _, holding := range holdings {
		if built := (Holding{Key: holding.Key}); !slices.Contains(c[name], built) {
			c[name] = append(slices.Clip(c[name]), built)
		}
	}
}

func (c carriers) intoTemplate(t *template.Template, sourceName string) carriers {
	built := carriers{}
	for _, reference := range t.References() {
		if reference.Name == sourceName {
			built.add(reference.Into, c[reference.Key])
		}
	}
	return built
}

// withBuilt adds the keys that the object's own template and keystore make from these.
func (c carriers) withBuilt(o *informers.Object) carriers {
	all, parts := maps.Clone(c), o.Rules.Parts()
	if parts.Template != nil {
		// Each reference comes after those of the keys that it reads.
		for _, reference := range parts.Template.References() {
			if reference.Name == template.Self || reference.Name == template.Previous {
				all.add(reference.Into, all[reference.Key])
			}
		}
	}
	if parts.Keystore != nil {
		all.add(parts.Keystore.Key, all[parts.Keystore.PasswordKey])
	}
	return all
}

// in returns the holdings with the values that the target has.
func (c carriers) in(target *informers.Loaded) []Holding {
	var all []Holding
	for _, name := range slices.Sorted(maps.Keys(c)) {
		for _, holding := range c[name] {
			if holding.In, holding.Value = target.Ref(), target.Data[name]; !holding.Value.Empty() {
				all = append(all, holding)
			}
		}
	}
	return all
}
