package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/engine/lease"
	"github.com/keyferry/keyferry/internal/engine/reply"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/injection"
	"github.com/keyferry/keyferry/sync/propagation"
	"github.com/keyferry/keyferry/sync/replication"
	"github.com/keyferry/keyferry/sync/restart"
	"github.com/keyferry/keyferry/sync/routecert"
	"github.com/keyferry/keyferry/sync/scope"
	"github.com/keyferry/keyferry/sync/serviceaccount"
)

// defaultQueues is what "*" stands for in --controllers. The last two need rights of their own, and run only if their flags are set too.
var (
	defaultQueues = []string{replication.Queue, propagation.Queue, injection.Queue, routecert.Queue, dataplane.Queue, serviceaccount.Queue}
	queues        = slices.Concat(defaultQueues, []string{cabundle.Queue, restart.Queue})
)

// wire builds the sync functions that are on. Each asks for the caches that it needs.
func (o *options) wire(ctx context.Context, config *rest.Config, ownNamespace string) (kfsync.Env, []kfsync.Function, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	p := &o.policy
	env := kfsync.Env{
		Client:   client,
		Dynamic:  dynamicClient,
		Caches:   informers.New(client, dynamicClient, p.replication.Dialects),
		Recorder: kfsync.NewRecorder(ctx, client),
		Metrics:  metrics.New(o.Version),
	}

	var functions []kfsync.Function
	if len(p.namespaces) > 0 {
		env.Caches.Factory().Scope = slim.NewScope(p.namespaces)
		functions = append(functions, scope.New(env))
	}
	if p.runs(restart.Queue) {
		p.restart.KeyNamespace = cmp.Or(o.leaseNamespace, ownNamespace)
		p.restart.ServiceCA = object.Ref{Kind: object.Secret, Namespace: p.caNamespace, Name: p.caSecret}
		p.replication.Reserved = p.restart.KeySecret()
		functions = append(functions, restart.New(env, p.restart))
	}
	if p.runs(serviceaccount.Queue) && len(p.attach.Sources) > 0 {
		p.attach.DeletionDelay = p.replication.DeletionDelay
		functions = append(functions, serviceaccount.New(env, p.attach))
	}
	if p.runs(replication.Queue) {
		functions = append(functions, replication.New(env, p.replication))
	}
	if p.runs(propagation.Queue) {
		functions = append(functions, propagation.New(env))
	}
	if p.runs(injection.Queue) {
		functions = append(functions, injection.New(env, p.caNamespace, p.caSecret))
	}
	if p.runs(cabundle.Queue) {
		functions = append(functions, cabundle.New(env, p.caNamespace, p.caSecret))
	}
	if p.runs(routecert.Queue) {
		functions = append(functions, routecert.New(env))
	}
	if p.runs(dataplane.Queue) && o.kong.AdminURL != "" {
		kong := o.kong
		kong.Namespaces, kong.IngressClass = p.kongNamespaces, p.ingressClass
		kong.DeletionDelay, kong.MaxDeletes = p.replication.DeletionDelay, p.replication.MaxDeletes
		function, err := dataplane.New(env, kong)
		if err != nil {
			return env, nil, err
		}
		functions = append(functions, function)
	}
	return env, functions, nil
}

// connection returns how to reach the API server, and the namespace that keyferry runs in.
func (o *options) connection() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster to talk to; pass --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	config.Wrap(lease.Guard)
	config.Wrap(reply.Shorten)
	config.UserAgent = "keyferry/" + o.Version
	// An admission policy's warning can quote the object.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	// The workers bound the load, and the server's priority and fairness does the rest.
	config.QPS = -1
	if o.qps > 0 {
		config.QPS, config.Burst = float32(o.qps), int(math.Ceil(o.qps))
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}
