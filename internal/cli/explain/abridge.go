package explain

import (
	"cmp"
	"slices"

	"github.com/keyferry/keyferry/internal/object"
)

const (
	// shortTree is the number of links up to which all are listed.
	shortTree = 20
	// examples is how many links of one likeness a longer tree lists.
	examples = 3
)

// likeness is the same for the links whose lines differ only in the object's name.
type likeness struct {
	depth        int
	kind         object.Kind
	queue, state string
}

// likeLinks is the links of one likeness that are counted and not listed.
type likeLinks struct {
	likeness
	count int
}

// abridge keeps the first links of each likeness, and the links that lead to them. So one blocked Route below the 250th copy is still listed.
func abridge(links []LinkState, farEnd func(LinkState) object.Ref) (kept []LinkState, leftOut []likeLinks) {
	if len(links) <= shortTree {
		return links, nil
	}
	likenessOf := func(l LinkState) likeness { return likeness{l.Depth, farEnd(l).Kind, l.Queue, l.state()} }
	seen, isExample := map[likeness]int{}, make([]bool, len(links))
	for i, link := range links {
		seen[likenessOf(link)]++
		isExample[i] = seen[likenessOf(link)] <= examples
	}
	neededDepth := 0
	for i, link := range slices.Backward(links) {
		if isExample[i] || link.Depth == neededDepth {
			kept, neededDepth = append(kept, link), link.Depth-1
			seen[likenessOf(link)]--
		}
	}
	slices.Reverse(kept)
	for like, count := range seen {
		if count > 0 {
			leftOut = append(leftOut, likeLinks{like, count})
		}
	}
	slices.SortFunc(leftOut, func(a, b likeLinks) int {
		return cmp.Or(a.depth-b.depth, cmp.Compare(a.kind, b.kind), cmp.Compare(a.queue, b.queue), cmp.Compare(a.state, b.state))
	})
	return kept, leftOut
}
