// Package routecert exports the sync function that fills the certificate fields of OpenShift Routes.
package routecert

import (
	"github.com/keyferry/keyferry/internal/queues/routecert"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = routecert.Queue

// New returns the sync function. It idles while the cluster has no Route API.
func New(env kfsync.Env) kfsync.Function {
	return routecert.New(env)
}
