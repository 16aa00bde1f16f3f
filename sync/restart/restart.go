// Package restart exports the sync function that rolls a workload when the data that its pods use changes.
package restart

import (
	"time"

	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/restart"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = restart.Queue

// Config is what the flags say.
type Config struct {
	// KeyNamespace is the daemon's own.
	KeyNamespace string
	// ServiceCA becomes that of the caches, unless it is zero.
	ServiceCA object.Ref
	Delay     time.Duration
	// MaxRestarts is how many namespaces may roll for one source at a time. Zero is no limit.
	MaxRestarts int
}

// KeySecret names the Secret with the key of the marks.
func (c Config) KeySecret() object.Ref {
	return restart.Config{KeyNamespace: c.KeyNamespace}.KeySecret()
}

// New returns the sync function.
func New(env kfsync.Env, config Config) kfsync.Function {
	if config.ServiceCA != (object.Ref{}) {
		env.Caches.Parser().ServiceCA = config.ServiceCA
	}
	return restart.New(env, restart.Config{KeyNamespace: config.KeyNamespace, Delay: config.Delay, MaxRestarts: config.MaxRestarts})
}
