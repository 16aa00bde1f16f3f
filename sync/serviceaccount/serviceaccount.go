// Package serviceaccount exports the sync function that adds registry Secrets to ServiceAccounts.
package serviceaccount

import (
	"github.com/keyferry/keyferry/internal/queues/serviceaccount"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = serviceaccount.Queue

// Config is what the flags say.
type Config = serviceaccount.Config

// New returns the sync function.
func New(env kfsync.Env, config Config) kfsync.Function {
	return serviceaccount.New(env, config)
}
