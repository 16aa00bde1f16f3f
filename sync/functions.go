package sync

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/clusters"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/hub"
	"github.com/keyferry/keyferry/sync/injection"
	"github.com/keyferry/keyferry/sync/namespaces"
	"github.com/keyferry/keyferry/sync/propagation"
	"github.com/keyferry/keyferry/sync/replication"
	"github.com/keyferry/keyferry/sync/restart"
	"github.com/keyferry/keyferry/sync/rotation"
	"github.com/keyferry/keyferry/sync/routecert"
	"github.com/keyferry/keyferry/sync/serviceaccount"
	"github.com/keyferry/keyferry/sync/servingcert"
)

// functions lists every sync function, in the order of --controllers.
var functions = []function{
	{queue: replication.Queue, isDefault: true, build: replication.New, verbs: []metrics.Verb{metrics.Create, metrics.Update, metrics.Delete}},
	{queue: propagation.Queue, isDefault: true, build: propagation.New, verbs: []metrics.Verb{metrics.Update}},
	{queue: injection.Queue, isDefault: true, build: injection.New, verbs: []metrics.Verb{metrics.Update}},
	{queue: routecert.Queue, isDefault: true, build: routecert.New, verbs: []metrics.Verb{metrics.Patch}},
	{queue: dataplane.Queue, isDefault: true, hasFlags: hasKong, build: dataplane.New, verbs: []metrics.Verb{metrics.Put, metrics.Delete}},
	{queue: serviceaccount.Queue, isDefault: true, hasFlags: hasPullSecrets, build: serviceaccount.New, verbs: []metrics.Verb{metrics.Patch}},
	{queue: cabundle.Queue, build: cabundle.New, verbs: []metrics.Verb{metrics.Patch}},
	{queue: restart.Queue, build: restart.New, verbs: []metrics.Verb{metrics.Create, metrics.Patch, metrics.Restart}},
	{queue: servingcert.Queue, build: servingcert.New, verbs: []metrics.Verb{metrics.Create, metrics.Update}},
	{queue: clusters.Queue, build: clusters.New},
	{queue: hub.Queue, isImplied: true, hasFlags: hasHub, buildOn: newHub, verbs: []metrics.Verb{metrics.Create, metrics.Update, metrics.Delete}},
	{queue: rotation.Queue, isImplied: true, hasFlags: fillsTargets, buildOn: newRotation, verbs: []metrics.Verb{metrics.Create, metrics.Update, metrics.Delete}},
	{queue: namespaces.Queue, isImplied: true, hasFlags: hasNamespaces, build: namespaces.New},
}

// function is one row of functions.
type function struct {
	queue string
	// isDefault says that --controllers=* covers the queue. One that needs rights of its own is no default, or else has flags that turn it on.
	isDefault bool
	// isImplied says that the queue runs whatever --controllers says, and cannot be named there.
	isImplied bool
	// hasFlags is nil for a queue that needs none.
	hasFlags func(*config.Config) bool
	// build asks the caches for the informers that the function reads, so a function that is off needs none of its rights.
	build func(*informers.Caches, writer.Writer, *config.Config) plan.NewController
	// buildOn takes the place of build for a function that asks those above it for their plans.
	buildOn func(*informers.Caches, writer.Writer, *config.Config, []plan.Function) plan.NewController
	// verbs are the series of keyferry_writes_total that exist before the first write.
	verbs []metrics.Verb
}

func hasHub(c *config.Config) bool         { return c.Hub != nil }
func hasKong(c *config.Config) bool        { return c.Kong != nil }
func hasPullSecrets(c *config.Config) bool { return len(c.PullSecrets) > 0 }
func hasNamespaces(c *config.Config) bool  { return len(c.Namespaces) > 0 }

// fillsTargets reports whether any queue runs whose targets can be in a wave.
func fillsTargets(c *config.Config) bool {
	return slices.ContainsFunc(c.Controllers, func(queue string) bool {
		return slices.Contains([]string{"*", replication.Queue, propagation.Queue, injection.Queue, cabundle.Queue}, queue)
	})
}

// judgeFor lets a function wait for the restarts that a value causes. It returns nil while the queue restart is off.
func judgeFor(caches *informers.Caches, w writer.Writer, c *config.Config) rotation.Judge {
	if !slices.Contains(c.Controllers, restart.Queue) {
		return nil
	}
	return restart.NewJudge(caches, w, c)
}

func newHub(caches *informers.Caches, w writer.Writer, c *config.Config, others []plan.Function) plan.NewController {
	return hub.New(caches, w, c, others, judgeFor(caches, w, c))
}

func newRotation(caches *informers.Caches, w writer.Writer, c *config.Config, others []plan.Function) plan.NewController {
	runs := func(queue string) bool {
		return slices.ContainsFunc(others, func(f plan.Function) bool { return f.Queue == queue })
	}
	// A daemon that only injects has no right to create Secrets, and must not need one for an overlap.
	may := rotation.Permissions{Generate: runs(propagation.Queue), RecordRoots: runs(propagation.Queue) || runs(replication.Queue)}
	return rotation.New(caches, w, c, others, judgeFor(caches, w, c), may)
}

func (f function) runs(c *config.Config) bool {
	isWanted := f.isImplied || f.isDefault && slices.Contains(c.Controllers, "*") || slices.Contains(c.Controllers, f.queue)
	return isWanted && (f.hasFlags == nil || f.hasFlags(c))
}

// Runs reports whether the flags turn the queue on.
func Runs(c *config.Config, queue string) bool {
	return slices.ContainsFunc(functions, func(f function) bool { return f.queue == queue && f.runs(c) })
}

// Queues returns the names that --controllers takes.
func Queues() []string {
	var names []string
	for _, f := range functions {
		if !f.isImplied {
			names = append(names, f.queue)
		}
	}
	return names
}

// Parser returns what reads annotations under these flags.
func Parser(c *config.Config) annotations.Parser {
	// The restart key stays keyferry's own while its queue is off, because the marks that it signed outlast that time.
	parser := annotations.Parser{Dialects: c.Dialects, LacksNamespaceLabels: hasNamespaces(c), ServiceCA: c.ServiceCA, Owned: []object.Ref{c.RestartKey()}}
	parser.RefusesClusters = !Runs(c, clusters.Queue)
	if Runs(c, servingcert.Queue) {
		parser.Issues, parser.Owned = true, append(parser.Owned, c.ServiceCA)
	}
	return parser
}
