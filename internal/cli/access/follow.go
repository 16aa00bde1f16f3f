package access

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file follows the keys of one source through its targets, and theirs.

// certificates stands in a list of keys for the certificates in any of them, without their private keys.
const certificates = "(certificates)"

// reach is where the data of one source is, and where it may go.
type reach struct {
	holdings []holding
	offers   []offer
}

// terms is what goes with a holding or an offer.
type terms struct {
	// keys are the source's own names for them, whatever they are called on the way.
	keys []string
	// by names the annotation or flag that allows it.
	by string
	// via is the last object that the data passes through. It is zero for the source itself.
	via object.Ref
}

// holding is the targets that have data on the same terms.
type holding struct {
	terms
	targets []object.Ref
}

// offer is an audience that could get data.
type offer struct {
	terms
	audience          annotations.Audience
	isForCertificates bool
}

// carried has, for each key of an object, the keys of the source that went into it.
type carried map[string][]string

// sourceKeys returns those that went into any key that is kept.
func (c carried) sourceKeys(keep func(key string) bool) []string {
	keys := sets.New[string]()
	for key, from := range c {
		if keep(key) {
			keys.Insert(from...)
		}
	}
	return sets.List(keys)
}

func anyKey(string) bool { return true }

// walk is the state of following one source.
type walk struct {
	*view
	source object.Ref
	seen   sets.Set[object.Ref]
	reach
	// holdingAt finds a holding by its terms.
	holdingAt map[string]int
}

func (v *view) follow(ctx context.Context, source object.Ref) (reach, error) {
	w := &walk{view: v, source: source, seen: sets.New(source), holdingAt: map[string]int{}}
	o, err := w.load(ctx, v.graph.Objects.Alive(source))
	if err != nil {
		return reach{}, err
	}
	own := carried{}
	if o != nil {
		for key := range o.Data {
			own[key] = []string{key}
		}
	}
	err = w.visit(ctx, source, o, own)
	slices.SortFunc(w.holdings, func(a, b holding) int {
		return cmp.Or(a.via.Compare(b.via), len(b.targets)-len(a.targets), cmp.Compare(a.by, b.by), slices.Compare(a.keys, b.keys))
	})
	slices.SortStableFunc(w.offers, func(a, b offer) int { return a.via.Compare(b.via) })
	return w.reach, err
}

// load returns nil for an object that keyferry does not read.
func (w *walk) load(ctx context.Context, cached *informers.Object) (*informers.Loaded, error) {
	if cached == nil || cached.HasTooManyFields() {
		return nil, nil
	}
	return w.graph.Objects.Load(ctx, cached)
}

// visit adds what leaves an object that has some of the source's keys. The object is nil if the source is gone.
func (w *walk) visit(ctx context.Context, ref object.Ref, o *informers.Loaded, has carried) error {
	var via object.Ref
	if ref != w.source {
		via = ref
	}
	for _, s := range w.served[ref] {
		keys := has.sourceKeys(func(key string) bool { return slices.Contains(s.keys, key) })
		if s.keys == nil && len(has) > 0 {
			keys = []string{certificates}
		}
		w.addHolding(s.target, terms{keys, s.by, via})
	}
	if o != nil && o.Rules.IsCopy() {
		return nil
	}
	leaving := exported(o, has)
	if o != nil && (len(leaving) > 0 || ref == w.source) {
		for _, offer := range w.offersOf(o.Cached()) {
			offer.keys, offer.via = leaving.sourceKeys(anyKey), via
			if offer.isForCertificates {
				offer.keys = []string{certificates}
			}
			w.offers = append(w.offers, offer)
		}
	}
	for _, cached := range w.filled[ref] {
		target, err := w.load(ctx, cached)
		if err != nil {
			return err
		}
		if target == nil {
			continue
		}
		arrived, by := w.arrivedIn(target, ref, o, leaving)
		w.addHolding(target.Ref(), terms{arrived.sourceKeys(anyKey), by, via})
		goesOn := !target.Rules.IsCopy() || len(w.served[target.Ref()]) > 0
		if len(arrived) > 0 && goesOn && !w.seen.Has(target.Ref()) {
			w.seen.Insert(target.Ref())
			if err := w.visit(ctx, target.Ref(), target, arrived); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) addHolding(target object.Ref, t terms) {
	if len(t.keys) == 0 {
		return
	}
	id := strings.Join(append([]string{string(target.Kind), t.by, t.via.String()}, t.keys...), "\n")
	if _, exists := w.holdingAt[id]; !exists {
		w.holdingAt[id], w.holdings = len(w.holdings), append(w.holdings, holding{terms: t})
	}
	h := &w.holdings[w.holdingAt[id]]
	h.targets = append(h.targets, target)
}

// exported returns what passes the object's key filters, under the names that it leaves by.
// It leaves out whether the object is frozen at this moment, since that is over with one edit.
func exported(o *informers.Loaded, has carried) carried {
	if o == nil {
		return nil
	}
	leaving, err := annotations.ApplyFilters(o.Data, o.Data, o.Rules.Filters...)
	if err != nil {
		leaving = nil
	}
	passed := carried{}
	for key, from := range has {
		for _, name := range annotations.OutputsOf(key, o.Rules.Filters...) {
			if _, leaves := leaving[name]; leaves {
				passed[name] = from
			}
		}
	}
	return passed
}

// arrivedIn returns the keys of a target that hold what left an object, and what allows that. from is nil if that object is gone.
func (w *walk) arrivedIn(target *informers.Loaded, ref object.Ref, from *informers.Loaded, leaving carried) (arrived carried, by string) {
	arrived = carried{}
	add := func(key string, sourceKeys ...string) {
		if len(sourceKeys) > 0 && !target.Data[key].Empty() {
			arrived[key] = append(arrived[key], sourceKeys...)
		}
	}
	if target.Rules.Copy != nil {
		for _, key := range copiedKeys(target) {
			// A frozen or held copy can have keys that no longer leave its source.
			if _, isKnown := leaving[key]; !isKnown && ref == w.source {
				add(key, key)
			}
			add(key, leaving[key]...)
		}
		return arrived, w.describeCopy(target, from)
	}
	if from == nil {
		leaving = keysOnceTaken(target)
	}
	for _, fill := range target.Rules.Fills() {
		for _, edge := range w.graph.Edges(plan.About(target), fill) {
			if edge.Source == ref {
				by = cmp.Or(by, describeEdge(edge))
				addLinked(target, fill, edge.Link, leaving, add)
			}
		}
		// A template or a keystore passes on what it reads of its own object.
		for _, key := range fill.Keys {
			add(key, arrived.sourceKeys(func(read string) bool { return slices.Contains(fill.Reads, read) })...)
		}
	}
	return arrived, by
}

// keysOnceTaken stands in for the keys of a source that is gone. It goes by the target's marks and template.
func keysOnceTaken(target *informers.Loaded) carried {
	keys := annotations.PulledKeys(target.Content())
	if t := target.Rules.Parts().Template; t != nil {
		for _, reference := range t.References() {
			keys = append(keys, reference.Key)
		}
	}
	if keys == nil {
		keys = target.Data.Keys()
	}
	taken := carried{}
	for _, key := range keys {
		names := []string{key}
		if filter := target.Rules.PullKeys; filter != nil {
			names = append(names, filter.InputsOf(key)...)
		}
		for _, name := range names {
			taken[name] = []string{name}
		}
	}
	return taken
}

func addLinked(target *informers.Loaded, fill annotations.Fill, link annotations.Link, leaving carried, add func(key string, sourceKeys ...string)) {
	switch fill.Method {
	case annotations.ByPull:
		pulled := annotations.PulledKeys(target.Content())
		for _, key := range slices.Sorted(maps.Keys(leaving)) {
			names := []string{key}
			if link.Filter != nil {
				names = annotations.OutputsOf(key, *link.Filter)
			}
			for _, name := range names {
				// A pull that replaces the data leaves no mark.
				if !link.Pulls[0].Merge || slices.Contains(pulled, name) {
					add(name, leaving[key]...)
				}
			}
		}
	case annotations.ByTemplate:
		written := annotations.TemplateKeys(target.Content())
		for _, reference := range target.Rules.Parts().Template.References() {
			if reference.Name == link.Name && slices.Contains(written, reference.Into) {
				add(reference.Into, leaving[reference.Key]...)
			}
		}
	default:
		for _, key := range fill.Keys {
			if len(leaving) > 0 && key != corev1.TLSPrivateKeyKey {
				add(key, certificates)
			}
		}
	}
}

func copiedKeys(replica *informers.Loaded) []string {
	if lists := annotations.ListsOf(replica.Content()); lists.Merged {
		return lists.Keys
	}
	return replica.Data.Keys()
}
