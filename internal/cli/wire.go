package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"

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
	client, dynamicClient, err := newClients(connection)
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
