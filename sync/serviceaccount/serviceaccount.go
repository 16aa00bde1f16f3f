// Package serviceaccount exports the sync function that adds registry Secrets to ServiceAccounts.
package serviceaccount

import (
	"time"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/serviceaccount"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = serviceaccount.Queue

// Config is what the flags say.
type Config struct {
	Sources  []object.Ref
	Accounts match.List
	// DeletionDelay is how long an entry outlasts its Secret. A pod that is created without the entry never gets it.
	DeletionDelay time.Duration
}

// New returns the sync function.
func New(env kfsync.Env, config Config) kfsync.Function {
	return serviceaccount.New(env, serviceaccount.Config(config))
}
