// Package propagation fills a Secret or ConfigMap that asks for the data of others, if those consent, and builds keys from what it then has.
package propagation

import (
	"github.com/keyferry/keyferry/internal/data/fill"
	"github.com/keyferry/keyferry/internal/data/flow"
	"github.com/keyferry/keyferry/internal/model/object"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = "propagation"

// New returns the sync function.
func New(env kfsync.Env) kfsync.Function {
	graph := flow.Of(env.Caches)
	copies := flow.Copies(graph.Objects.Cache)
	return fill.New(env, fill.Config{
		Queue: Queue, Producers: []fill.Producer{pull, generator, templated, keystore}, ReportsConsents: true,
		NewMemory: func() fill.Memory {
			return &history{graph: graph, copies: copies, scope: env.Caches.Factory().Scope, marked: map[object.Ref]markedKeys{}}
		},
	})
}
