// Package dataplane exports the sync function that keeps a Kong gateway's certificates in step with Secrets.
package dataplane

import (
	"github.com/keyferry/keyferry/internal/queues/dataplane"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = dataplane.Queue

// Config is what the flags say about the gateway.
type Config = dataplane.Config

// New returns the sync function, or says which flag is wrong.
func New(env kfsync.Env, config Config) (kfsync.Function, error) {
	return dataplane.New(env, config)
}
