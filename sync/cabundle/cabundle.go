// Package cabundle exports the sync function that fills the caBundle fields of webhook configurations, CRDs and APIServices.
package cabundle

import (
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/cabundle"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = cabundle.Queue

// New returns the sync function. The named Secret becomes the service CA of the caches.
func New(env kfsync.Env, caNamespace, caName string) kfsync.Function {
	env.Caches.Parser().ServiceCA = object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName}
	return cabundle.New(env)
}
