package flow

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
)

// Ancestor is an object that another one's data may have come from.
type Ancestor struct {
	object.Ref
	// Disowns says that it, or one in between, neither selects nor consents to the next. Anyone can name a source.
	Disowns bool
}

// Ancestors returns the object itself and at most limit-1 others, nearest first. It follows copies, pulls and injections.
func (g Graph) Ancestors(ref object.Ref, limit int) []Ancestor {
	all, seen := []Ancestor{{Ref: ref}}, sets.New(ref)
	for i := 0; i < len(all) && len(all) < limit; i++ {
		for _, parent := range g.parentsOf(g.objects.Get(all[i].Ref)) {
			if !seen.Has(parent.Ref) && len(all) < limit {
				seen.Insert(parent.Ref)
				all = append(all, Ancestor{parent.Ref, parent.Disowns || all[i].Disowns})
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
	// A source that is missing or invalid cannot say no.
	add := func(ref object.Ref, agrees func(source *informers.Object) bool) {
		source := g.objects.Alive(ref)
		parents = append(parents, Ancestor{ref, source != nil && source.Rules.Err(dialect.AnyScope) == nil && !agrees(source)})
	}
	if marks := o.Rules.Copy; marks != nil {
		add(marks.Source, func(source *informers.Object) bool { return g.selects(source, o.Ref()) })
	}
	if pulls := o.Rules.Pulls(); len(pulls) > 0 {
		add(pulls[0].Source, func(*informers.Object) bool {
			source, _ := g.PullSource(o)
			return source != nil
		})
	}
	if injection := o.Rules.Injection(); injection != nil {
		if injection.ServiceCA {
			parents = append(parents, Ancestor{Ref: g.serviceCA})
		}
		for _, from := range injection.From {
			add(from.Source, func(source *informers.Object) bool { return g.allows(source, from.Pull, o.Ref()) })
		}
	}
	return parents
}

func (g Graph) selects(source *informers.Object, target object.Ref) bool {
	return slices.ContainsFunc(source.Rules.Pushes(), func(push dialect.Push) bool {
		return push.Name == target.Name && push.Selects(target.Namespace, g.labelsOf(target.Namespace))
	})
}
