package sources

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
)

// docs/annotations.md states these limits.
const (
	// maxChain is how many pulls and injections data may pass through.
	maxChain = 32
	// maxLinks is for all the pulls and injections that lead to one target.
	maxLinks = 1000
)

var (
	errLongChain = fmt.Errorf("it is at the end of a chain of more than %d pulls and injections, which is the limit; fill it from an earlier object", maxChain)
	errManyLinks = fmt.Errorf("more than %d pulls and injections lead to it, which is the limit; fill it from fewer objects", maxLinks)
)

// trace follows the target back to all the objects that it is filled from, and fails past the limits.
// Only if it comes back to the target can there be a cycle, which then depends on the keys.
func (g Graph) trace(target *informers.Object) (comesBack bool, err error) {
	seen, links := sets.New(target.Ref()), 0
	for level, chain := []*informers.Object{target}, 1; len(level) > 0; chain++ {
		var next []*informers.Object
		for _, o := range level {
			// A link that is refused counts too, because it takes as long to find that out.
			links += len(sourcesOf(o))
			if links > maxLinks {
				return false, errManyLinks
			}
			for _, input := range g.inputs(node{o, annotations.AllKeys}) {
				ref := input.object.Ref()
				comesBack = comesBack || ref == target.Ref()
				if !seen.Has(ref) {
					seen.Insert(ref)
					next = append(next, input.object)
				}
			}
		}
		if len(next) > 0 && chain > maxChain {
			return false, errLongChain
		}
		level = next
	}
	return comesBack, nil
}
