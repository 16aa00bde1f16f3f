// Package scope exports the sync function that reports the namespaces of --namespaces that keyferry cannot read.
package scope

import (
	"github.com/keyferry/keyferry/internal/queues/namespaces"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = namespaces.Queue

// New returns the sync function. The caches must have a Scope.
func New(env kfsync.Env) kfsync.Function {
	return namespaces.New(env)
}
