package flow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

// A value in a cycle would go round for ever, so that a root that was rotated out
// would stay trusted. Cycles are followed key by key, through renames, because two
// objects may well fill different keys of each other. Objects that only pull from
// each other are a cycle whatever their keys.

// node is one key of an object, or all of them.
type node struct {
	object *informers.Object
	key    string
}

const allKeys = ""

// nodeID tells nodes apart even if the cache moves on during a walk.
type nodeID struct {
	ref object.Ref
	key string
}

func (n node) id() nodeID {
	return nodeID{n.object.Ref(), n.key}
}

// PullIsInCycle reports whether anything that the target pulls comes from the target itself.
func (g Graph) PullIsInCycle(target *informers.Object) bool {
	for _, n := range g.upstream(g.pulledFrom(node{target, allKeys})) {
		if n.object.Ref() == target.Ref() && !n.isInjected() && g.leadsTo(g.pulledFrom(n), n) {
			return true
		}
	}
	return false
}

// InjectionIsInCycle reports whether what the target takes from that source comes from the target's own bundle.
func (g Graph) InjectionIsInCycle(target *informers.Object, from dialect.CASource) bool {
	return g.leadsToBundle(g.injectedFrom(target, from), target)
}

// ServiceCAIsInCycle is InjectionIsInCycle for the service CA.
func (g Graph) ServiceCAIsInCycle(target *informers.Object) bool {
	return g.leadsToBundle(g.fromServiceCA(), target)
}

func (g Graph) leadsToBundle(start []node, target *informers.Object) bool {
	key := target.Rules.Injection().Key
	leaves := len(dialect.OutputsOf(key, target.Rules.Filters...)) > 0
	return slices.ContainsFunc(g.upstream(start), func(n node) bool {
		return n.object.Ref() == target.Ref() && (n.key == key || n.key == allKeys && leaves)
	})
}

func (g Graph) fromServiceCA() []node {
	if g.serviceCA.Name == "" {
		return nil
	}
	if ca := g.objects.Alive(g.serviceCA); ca != nil {
		return exportedAs(ca, []string{corev1.TLSCertKey})
	}
	return nil
}

func (g Graph) leadsTo(start []node, goal node) bool {
	return slices.ContainsFunc(g.upstream(start), func(n node) bool { return n.id() == goal.id() })
}

// upstream returns the nodes, and all the nodes that they are filled from.
func (g Graph) upstream(start []node) []node {
	var found []node
	seen := map[nodeID]bool{}
	for pending := slices.Clone(start); len(pending) > 0; pending = pending[1:] {
		if n := pending[0]; !seen[n.id()] {
			seen[n.id()] = true
			found = append(found, n)
			pending = append(pending, g.inputs(n)...)
		}
	}
	return found
}

func (n node) isInjected() bool {
	return slices.Contains(n.object.Rules.Injection().Keys(), n.key)
}

// inputs returns the nodes that n is filled from directly. A key that is injected is not pulled.
func (g Graph) inputs(n node) []node {
	var inputs []node
	if !n.isInjected() {
		inputs = g.pulledFrom(n)
	}
	if injection := n.object.Rules.Injection(); injection != nil && (n.isInjected() || n.key == allKeys) {
		if injection.ServiceCA {
			inputs = append(inputs, g.fromServiceCA()...)
		}
		for _, from := range injection.From {
			inputs = append(inputs, g.injectedFrom(n.object, from)...)
		}
	}
	return inputs
}

func (g Graph) pulledFrom(n node) []node {
	source, _ := g.PullSource(n.object)
	switch {
	case source == nil:
		return nil
	case n.key == allKeys:
		return []node{{source, allKeys}}
	case n.object.Rules.PullKeys != nil:
		return exportedAs(source, n.object.Rules.PullKeys.InputsOf(n.key))
	}
	return exportedAs(source, []string{n.key})
}

func (g Graph) injectedFrom(target *informers.Object, from dialect.CASource) []node {
	source := g.CASource(target.Ref(), from)
	if source == nil {
		return nil
	}
	if from.Key == dialect.AllKeys {
		return []node{{source, allKeys}}
	}
	return exportedAs(source, []string{from.Key})
}

// exportedAs returns the keys of the source that leave it under any of these names.
func exportedAs(source *informers.Object, names []string) []node {
	for _, filter := range slices.Backward(source.Rules.Filters) {
		var inputs []string
		for _, name := range names {
			inputs = append(inputs, filter.InputsOf(name)...)
		}
		names = inputs
	}
	nodes := make([]node, len(names))
	for i, key := range names {
		nodes[i] = node{source, key}
	}
	return nodes
}
