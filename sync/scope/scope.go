// Package scope reports the namespaces of --namespaces that keyferry cannot read. It writes nothing.
package scope

import (
	"context"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = "namespaces"

// recheckPeriod keeps the Warning's list of resources current while rights are added one by one.
const recheckPeriod = 30 * time.Second

type checker struct {
	scope      *slim.Scope
	namespaces informers.Cache[*informers.Namespace]
}

// New returns the sync function. The caches must have a Scope.
func New(env kfsync.Env) kfsync.Function {
	return &checker{scope: env.Caches.Factory().Scope, namespaces: env.Caches.Namespaces()}
}

func (*checker) Queue() string { return Queue }

func (c *checker) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	add := func(name string, work plan.Work) {
		work.Add(object.NamespaceRef(name), plan.LaneOf(object.NamespaceRef(name)))
	}
	err := plan.Watch(ctx, c.namespaces, enqueue, func(n *informers.Namespace, work plan.Work) { add(n.Name, work) })
	// Those that have refused from the start are not in the cache.
	all := plan.Work{}
	for _, name := range c.scope.Names() {
		add(name, all)
	}
	enqueue(all)
	return err
}

func (c *checker) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	refused := c.scope.Refused(key.Name)
	if len(refused) == 0 {
		return plan.Plan{}, nil
	}
	// This subject can have no Events. They would go to the namespace default, where keyferry has no rights.
	warning := plan.Subject{Ref: key.Ref}.Warning(plan.NamespaceUnavailable,
		"the namespace does not exist, or no Role in it allows list and watch on %s; it is left out until that changes", strings.Join(refused, ", "))
	return plan.Plan{Findings: []plan.Finding{warning}, Recheck: recheckPeriod}, nil
}
