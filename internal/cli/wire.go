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

	"github.com/keyferry/keyferry/internal/engine/lease"
	"github.com/keyferry/keyferry/internal/engine/reply"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/cabundle"
	"github.com/keyferry/keyferry/internal/queues/dataplane"
	"github.com/keyferry/keyferry/internal/queues/injection"
	"github.com/keyferry/keyferry/internal/queues/propagation"
	"github.com/keyferry/keyferry/internal/queues/replication"
	"github.com/keyferry/keyferry/internal/queues/restart"
	"github.com/keyferry/keyferry/internal/queues/routecert"
	"github.com/keyferry/keyferry/internal/queues/serviceaccount"
	"github.com/keyferry/keyferry/internal/queues/servingcert"
	"github.com/keyferry/keyferry/internal/wiring"
	kfsync "github.com/keyferry/keyferry/sync"
)

// defaultQueues is what "*" stands for in --controllers. The last two need rights of their own, and run only if their flags are set too.
var (
	defaultQueues = []string{replication.Queue, propagation.Queue, injection.Queue, routecert.Queue, dataplane.Queue, serviceaccount.Queue}
	queues        = slices.Concat(defaultQueues, []string{cabundle.Queue, restart.Queue, servingcert.Queue})
)

// wire returns the sync functions that the flags ask for, on caches that are not started yet.
func (o *options) wire(ctx context.Context, connection *rest.Config, ownNamespace string) (kfsync.Env, []kfsync.Function, error) {
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	dynamicClient, err := dynamic.NewForConfig(connection)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config := o.wiringConfig(ownNamespace)
	env := wiring.NewEnv(ctx, client, dynamicClient, o.Version, config)
	functions, err := wiring.Functions(env, config)
	return env, functions, err
}

func (o *options) wiringConfig(ownNamespace string) wiring.Config {
	p := o.policy
	lacksFlags := map[string]bool{serviceaccount.Queue: len(p.attach.Sources) == 0, dataplane.Queue: o.kong.AdminURL == ""}
	config := wiring.Config{
		Queues:         slices.DeleteFunc(slices.Clone(queues), func(queue string) bool { return !p.runs(queue) || lacksFlags[queue] || queue == o.leftOutQueue }),
		Namespaces:     p.namespaces,
		ServiceCA:      object.Ref{Kind: object.Secret, Namespace: p.caNamespace, Name: p.caSecret},
		Replication:    p.replication,
		Dataplane:      o.kong,
		ServiceAccount: p.attach,
		Restart:        p.restart,
		ServingCert:    p.servingCert,
	}
	config.Dataplane.Namespaces, config.Dataplane.IngressClass = p.kongNamespaces, p.ingressClass
	config.Dataplane.DeletionDelay, config.Dataplane.MaxDeletes = p.replication.DeletionDelay, p.replication.MaxDeletes
	config.ServiceAccount.DeletionDelay = p.replication.DeletionDelay
	config.Restart.KeyNamespace = cmp.Or(o.leaseNamespace, ownNamespace)
	return config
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
