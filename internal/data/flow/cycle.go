package flow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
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
	return g.leadsTo(g.pulledFrom(node{target, allKeys}), func(n node) bool {
		return n.object.Ref() == target.Ref() && !n.isInjected() && g.leadsTo(g.pulledFrom(n), func(other node) bool { return other.id() == n.id() })
	})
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
	return g.leadsTo(start, func(n node) bool {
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
