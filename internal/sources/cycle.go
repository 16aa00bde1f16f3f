package sources

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// A value in a cycle would go round for ever, so that a root that was rotated out
// would stay trusted. Cycles are followed key by key, through renames, because two
// objects may well fill different keys of each other. Objects that only pull from
// each other are a cycle whatever their keys.

// node is one key of an object, or annotations.AllKeys.
type node struct {
	object *informers.Object
	key    string
}

// nodeID tells nodes apart even if the cache moves on during a walk.
type nodeID struct {
	ref object.Ref
	key string
}

func (n node) id() nodeID {
	return nodeID{n.object.Ref(), n.key}
}

// isInCycle reports whether anything that the target takes by that link comes from what the same Fill writes.
func (g Graph) isInCycle(target *informers.Object, fill annotations.Fill, link annotations.Link) bool {
	start := g.readBy(node{target, annotations.AllKeys}, fill, link)
	if fill.NamesKeys() {
		leaves := slices.ContainsFunc(fill.Keys, func(key string) bool { return len(annotations.OutputsOf(key, target.Rules.Filters...)) > 0 })
		return g.leadsTo(start, func(n node) bool {
			return n.object.Ref() == target.Ref() && (slices.Contains(fill.Keys, n.key) || n.key == annotations.AllKeys && leaves)
		})
	}
	// The keys keep their names, so a key of the target is in a cycle only if that very key comes back.
	return g.leadsTo(start, func(n node) bool {
		isWritten := n.object.Ref() == target.Ref() &&
			slices.ContainsFunc(n.object.Rules.Fills().Writing(n.key), func(f annotations.Fill) bool { return f.Method == fill.Method })
		return isWritten && g.leadsTo(g.readBy(n, fill, link), func(other node) bool { return other.id() == n.id() })
	})
}

// maxSteps bounds a walk. Objects that fill each other through more keys than that count as a cycle.
const maxSteps = 2 * maxLinks

// leadsTo reports whether one of the nodes is the goal, or is filled from it.
func (g Graph) leadsTo(start []node, isGoal func(node) bool) bool {
	seen := map[nodeID]bool{}
	pending := slices.Clone(start)
	for step := 0; step < len(pending); step++ {
		n := pending[step]
		if seen[n.id()] {
			continue
		}
		if len(pending) > maxSteps || isGoal(n) {
			return true
		}
		seen[n.id()] = true
		pending = append(pending, g.inputs(n)...)
	}
	return false
}

// inputs returns the nodes that n is filled from directly.
func (g Graph) inputs(n node) []node {
	var inputs []node
	for _, fill := range n.object.Rules.Fills().Writing(n.key) {
		for _, link := range fill.Links {
			inputs = append(inputs, g.readBy(n, fill, link)...)
		}
		// A node for all the keys has these among them.
		for _, key := range fill.Reads {
			if n.key != annotations.AllKeys {
				inputs = append(inputs, node{n.object, key})
			}
		}
	}
	return inputs
}

// readBy returns the nodes that one link reads for n.
func (g Graph) readBy(n node, fill annotations.Fill, link annotations.Link) []node {
	source, key := g.follow(n.object.Ref(), link).From, n.key
	if fill.NamesKeys() {
		key = link.Key
	}
	switch {
	case source == nil:
		return nil
	case len(link.References) > 0:
		return exportedAs(source, link.References)
	case key == annotations.AllKeys:
		return []node{{source, key}}
	case link.Filter != nil:
		return exportedAs(source, link.Filter.InputsOf(key))
	}
	return exportedAs(source, []string{key})
}

// exportedAs returns the keys of the source that leave it under any of these names.
func exportedAs(source *informers.Object, names []string) []node {
	var nodes []node
	for _, name := range names {
		for _, key := range annotations.InputsOf(name, source.Rules.Filters...) {
			nodes = append(nodes, node{source, key})
		}
	}
	return nodes
}
