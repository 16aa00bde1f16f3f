package sources

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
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
func (g Graph) Ancestors(start *informers.Object, limit int) []Ancestor {
	all := []Ancestor{{Ref: start.Ref(), Serves: true}}
	for serving := []*informers.Object{start}; len(serving) > 0; serving = serving[1:] {
		o := serving[0]
		for _, fill := range o.Rules.Fills() {
			for _, link := range fill.Links {
				from := g.follow(o.Ref(), link).From
				parent := Ancestor{Ref: link.Source, Serves: from != nil}
				if len(all) == limit || slices.Contains(all, parent) {
					continue
				}
				all = append(all, parent)
				if parent.Serves {
					serving = append(serving, from)
				}
			}
		}
	}
	return all
}
