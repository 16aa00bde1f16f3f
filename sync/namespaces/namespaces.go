// Package namespaces reports the namespaces of --namespaces that keyferry cannot read. It writes nothing.
package namespaces

import (
	"context"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "namespaces"

// recheckPeriod keeps the Warning's list of resources current while rights are added one by one.
const recheckPeriod = 30 * time.Second

type checker struct {
	caches     *informers.Caches
	listed     []string
	namespaces informers.Cache[*informers.Namespace]
}

// New returns the sync function.
func New(caches *informers.Caches, _ writer.Writer, cfg *config.Config) plan.NewController {
	c := &checker{caches: caches, listed: cfg.Namespaces, namespaces: caches.ListedNamespaces()}
	return func() plan.Controller { return c }
}

func (c *checker) Triggers() []plan.Trigger {
	add := func(name string, work plan.Work) {
		work.Add(object.NamespaceRef(name), plan.LaneOf(object.NamespaceRef(name)))
	}
	// Those that have refused from the start are not in the cache.
	all := plan.Work{}
	for _, name := range c.listed {
		add(name, all)
	}
	return []plan.Trigger{plan.On(c.namespaces, func(n *informers.Namespace, work plan.Work) { add(n.Name, work) }), plan.AtStart(all)}
}

func (c *checker) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	refused := c.caches.Coverage().Refused(key.Name)
	if namespace := c.namespaces.Get(key.Ref); namespace != nil && namespace.Admission.Unread {
		return plan.Only(plan.Subject{Ref: key.Ref}.Note(plan.NamespaceUnread,
			"keyferry may not get the Namespace, so its accept-from and grants have no effect; allow get on namespaces in its Role")), nil
	}
	if len(refused) == 0 {
		return plan.Plan{}, nil
	}
	// This subject can have no Events. They would go to the namespace default, where keyferry has no rights.
	warning := plan.Subject{Ref: key.Ref}.Warning(plan.NamespaceUnavailable,
		"the namespace does not exist, or no Role in it allows list and watch on %s; it is left out until that changes", strings.Join(refused, ", "))
	return plan.Plan{Findings: []plan.Finding{warning}, Recheck: recheckPeriod}, nil
}
