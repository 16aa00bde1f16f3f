// Package propagation fills a Secret or ConfigMap that asks for another's data, if that one consents.
package propagation

import (
	"github.com/keyferry/keyferry/internal/data/fill"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = "propagation"

// New returns the sync function.
func New(env kfsync.Env) kfsync.Function {
	return fill.New(env, fill.Config{Queue: Queue, Producers: []fill.Producer{pull}, ReportsConsents: true})
}
