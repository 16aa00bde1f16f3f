// Package wiring connects the sync functions to the informers. The daemon and the commands share it.
package wiring

import (
	"context"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/owned"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/cabundle"
	"github.com/keyferry/keyferry/internal/queues/dataplane"
	"github.com/keyferry/keyferry/internal/queues/injection"
	"github.com/keyferry/keyferry/internal/queues/namespaces"
	"github.com/keyferry/keyferry/internal/queues/propagation"
	"github.com/keyferry/keyferry/internal/queues/replication"
	"github.com/keyferry/keyferry/internal/queues/restart"
	"github.com/keyferry/keyferry/internal/queues/routecert"
	"github.com/keyferry/keyferry/internal/queues/serviceaccount"
	"github.com/keyferry/keyferry/internal/queues/servingcert"
	"github.com/keyferry/keyferry/internal/watch/scope"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Config is what the flags say, in the form that each sync function takes.
type Config struct {
	// Queues are those that run.
	Queues []string
	// Namespaces is empty for the whole cluster.
	Namespaces []string
	ServiceCA  object.Ref

	Replication    replication.Policy
	Dataplane      dataplane.Config
	ServiceAccount serviceaccount.Config
	Restart        restart.Config
	ServingCert    servingcert.Config
}

// NewEnv returns caches that watch nothing yet, and what else the sync functions share.
func NewEnv(ctx context.Context, client kubernetes.Interface, dynamicClient dynamic.Interface, version string, config Config) kfsync.Env {
	caches := informers.New(client, dynamicClient, config.Replication.Dialects)
	caches.Factory().Scope = scope.NewScope(config.Namespaces)
	return kfsync.Env{Client: client, Dynamic: dynamicClient, Caches: caches, Recorder: kfsync.NewRecorder(ctx, client), Metrics: metrics.New(version)}
}

// Functions returns the sync functions that are on. Each asks env for the informers that it needs, so one that is off needs no rights.
func Functions(env kfsync.Env, config Config) ([]kfsync.Function, error) {
	env.Caches.Parser().ServiceCA = config.ServiceCA
	// The key outlasts a time in which its queue is off.
	owned.Reserve(env.Caches, config.Restart.KeySecret())

	var functions []kfsync.Function
	if slices.Contains(config.Queues, restart.Queue) {
		function, tracker := restart.NewWithTracker(env, config.Restart)
		functions, config.Replication.Restarts = append(functions, function), tracker
	}
	for queue, build := range map[string]func() kfsync.Function{
		replication.Queue:    func() kfsync.Function { return replication.New(env, config.Replication) },
		propagation.Queue:    func() kfsync.Function { return propagation.New(env) },
		injection.Queue:      func() kfsync.Function { return injection.New(env) },
		cabundle.Queue:       func() kfsync.Function { return cabundle.New(env) },
		routecert.Queue:      func() kfsync.Function { return routecert.New(env) },
		serviceaccount.Queue: func() kfsync.Function { return serviceaccount.New(env, config.ServiceAccount) },
		servingcert.Queue:    func() kfsync.Function { return servingcert.New(env, config.ServingCert) },
	} {
		if slices.Contains(config.Queues, queue) {
			functions = append(functions, build())
		}
	}
	if slices.Contains(config.Queues, dataplane.Queue) {
		function, err := dataplane.New(env, config.Dataplane)
		if err != nil {
			return nil, err
		}
		functions = append(functions, function)
	}
	if len(config.Namespaces) > 0 {
		functions = append(functions, namespaces.New(env))
	}
	return functions, nil
}
