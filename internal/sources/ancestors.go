package sources

import (
	"slices"

	"github.com/keyferry/keyferry/internal/object"
)

// Ancestor is an object that another one's data may have come from.
type Ancestor struct {
	object.Ref
	// Serves says that it selects or consents to the next. If not, it is only named, as anyone can do.
	Serves bool
}

// Ancestors returns the object itself and at most limit-1 others, nearest first. It goes no further
// than a source that is only named, so the result tells nothing about that one, not even whether it exists.
func (g Graph) Ancestors(ref object.Ref, limit int) []Ancestor {
	all := []Ancestor{{Ref: ref, Serves: true}}
	for i := 0; i < len(all); i++ {
		o := g.Objects.Get(all[i].Ref)
		if o == nil || !all[i].Serves {
			continue
		}
		for _, fill := range o.Rules.Fills() {
			for _, link := range fill.Links {
				parent := Ancestor{Ref: link.Source, Serves: g.follow(o.Ref(), link).From != nil}
				if len(all) < limit && !slices.Contains(all, parent) {
					all = append(all, parent)
				}
			}
		}
	}
	return all
}
