// Package propagation exports the sync function that fills a Secret or ConfigMap that asks for another's data.
package propagation

import (
	"github.com/keyferry/keyferry/internal/queues/propagation"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = propagation.Queue

// New returns the sync function.
func New(env kfsync.Env) kfsync.Function {
	return propagation.New(env)
}
