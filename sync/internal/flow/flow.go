// Package flow knows which objects are filled from which, by pull or by injection.
// It checks consent and finds cycles from annotations alone, and never reads data.
package flow

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
)

// Graph is a view of the caches, and has no state of its own.
type Graph struct {
	objects         informers.Objects
	namespaces      informers.Cache[*informers.Namespace]
	targetsBySource slim.Index[object.Ref, *informers.Object]
}

// NewGraph returns the graph of the cached objects.
func NewGraph(objects informers.Objects, namespaces informers.Cache[*informers.Namespace]) Graph {
	return Graph{objects: objects, namespaces: namespaces, targetsBySource: slim.NewIndex(objects.Cache, "targetsBySource", sourcesOf)}
}

func sourcesOf(target *informers.Object) []object.Ref {
	var sources []object.Ref
	for _, pull := range target.Rules.Pulls() {
		sources = append(sources, pull.Source)
	}
	if injection := target.Rules.Injection(); injection != nil {
		for _, from := range injection.From {
			sources = append(sources, from.Source)
		}
	}
	return sources
}

// Downstream returns the objects that ask to be filled from the source, directly or through others.
// A change to the source affects the indirect ones too, because it may close or break a cycle.
func (g Graph) Downstream(source object.Ref) []*informers.Object {
	return slim.Dependents(g.targetsBySource, source)
}

// PullSource returns the object that the target pulls from, and the pull that it allows.
// The object is nil both when it is missing and when it does not consent.
func (g Graph) PullSource(target *informers.Object) (*informers.Object, dialect.Pull) {
	for _, pull := range target.Rules.Pulls() {
		if source := g.objects.Alive(pull.Source); g.Allows(source, pull, target.Ref()) {
			return source, pull
		}
	}
	return nil, dialect.Pull{}
}

// CASource is PullSource for one source of the target's bundle.
func (g Graph) CASource(target *informers.Object, from dialect.CASource) *informers.Object {
	if source := g.objects.Alive(from.Source); g.Allows(source, from.Pull, target.Ref()) {
		return source
	}
	return nil
}

// Allows reports whether this version of the source, which may be nil, consents to the pull.
func (g Graph) Allows(source *informers.Object, pull dialect.Pull, target object.Ref) bool {
	if source == nil {
		return false
	}
	var namespaceLabels labels.Set
	if namespace := g.namespaces.Get(object.NamespaceRef(target.Namespace)); namespace != nil {
		namespaceLabels = namespace.Labels
	}
	return source.Rules.Allows(pull, target, namespaceLabels)
}
