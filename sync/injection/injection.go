// Package injection exports the sync function that keeps a CA bundle in Secrets and ConfigMaps.
package injection

import (
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/injection"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = injection.Queue

// New returns the sync function. The named Secret becomes the service CA of the caches.
func New(env kfsync.Env, caNamespace, caName string) kfsync.Function {
	env.Caches.Parser().ServiceCA = object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName}
	return injection.New(env)
}
