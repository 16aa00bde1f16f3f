package flow

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
)

// Ancestor is an object that another one's data may have come from.
type Ancestor struct {
	object.Ref
	// Refuses says that it, or one in between, neither selects nor consents to the next. Anyone can name a source.
	Refuses bool
}

// Ancestors returns the object itself and at most limit-1 others, nearest first.
func (g Graph) Ancestors(ref object.Ref, limit int) []Ancestor {
	all, seen := []Ancestor{{Ref: ref}}, sets.New(ref)
	for i := 0; i < len(all) && len(all) < limit; i++ {
		for _, parent := range g.parentsOf(g.Objects.Get(all[i].Ref)) {
			if !seen.Has(parent.Ref) && len(all) < limit {
				seen.Insert(parent.Ref)
				all = append(all, Ancestor{parent.Ref, parent.Refuses || all[i].Refuses})
			}
		}
	}
	return all
}

func (g Graph) parentsOf(o *informers.Object) []Ancestor {
	if o == nil {
		return nil
	}
	var parents []Ancestor
	for _, fill := range o.Rules.Fills() {
		for _, link := range fill.Links {
			// A source that is missing or invalid cannot say no.
			source := g.Objects.Alive(link.Source)
			isValid := source != nil && source.Rules.Err(dialect.AnyScope) == nil
			parents = append(parents, Ancestor{link.Source, isValid && g.follow(o.Ref(), link).From == nil})
		}
	}
	return parents
}
