package status

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/dataplane"
)

// Pushers gathers the namespaces that have a source whose push is refused, and that --source-namespaces could allow.
type Pushers struct {
	config  *config.Config
	refused sets.Set[string]
}

// NewPushers returns one that has seen no plan.
func NewPushers(cfg *config.Config) *Pushers {
	return &Pushers{cfg, sets.New[string]()}
}

// Planned looks at the Warnings of one plan.
func (p *Pushers) Planned(key plan.QueueKey, planned plan.Plan) {
	// With --kong-namespaces, that flag alone decides about Kong.
	if key.Queue == dataplane.Queue && p.config.KongNamespaces.HasInclusions() {
		return
	}
	for _, f := range planned.Findings {
		// A source that is gone has no UID. Anyone can forge a copy of such a source, which must not bring its namespace into the flag.
		isOnSource := f.Subject.UID != "" && f.Subject.Ref != f.Target
		if f.Reason == plan.PushRefused && f.IsWarning() && isOnSource && p.config.IsGuest(f.Subject.Namespace) {
			p.refused.Insert(f.Subject.Namespace)
		}
	}
}

// Flag returns the present value of --source-namespaces with those namespaces added, or "" if there are none.
func (p *Pushers) Flag() string {
	if len(p.refused) == 0 {
		return ""
	}
	flag := p.config.SourceNamespaces
	return strings.Join(slices.Concat(flag.Inclusions(), sets.List(p.refused), flag.Exclusions()), ",")
}
