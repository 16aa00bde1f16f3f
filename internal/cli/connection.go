package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl reads a kubeconfig with this auth-provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/workqueue/leader"
)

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
	o.complete(config)
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// complete sets what holds for every API server that keyferry talks to.
func (o *options) complete(config *rest.Config) {
	config.Wrap(leader.Guard)
	config.Wrap(writer.ShortenReplies)
	config.UserAgent = "keyferry/" + o.Version
	// An admission policy's warning can quote the object.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	// The workers bound the load, and the server's priority and fairness does the rest.
	config.QPS = -1
	if o.qps > 0 {
		config.QPS, config.Burst = float32(o.qps), int(math.Ceil(o.qps))
	}
}

func newClients(config *rest.Config) (kubernetes.Interface, dynamic.Interface, error) {
	transport, err := newSplitTransport(config)
	if err != nil {
		return nil, nil, err
	}
	httpClient := &http.Client{Transport: transport}
	client, err := newInPlaceClientset(config, httpClient)
	if err != nil {
		return nil, nil, err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(config, httpClient)
	return client, dynamicClient, err
}

// wire returns the sync functions that the flags ask for, on caches that are not started yet. It completes o.config.
func (o *options) wire(connection *rest.Config, ownNamespace string) (*kfsync.Wiring, error) {
	client, dynamicClient, err := newClients(connection)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	o.config.OwnNamespace = cmp.Or(o.leaseNamespace, ownNamespace)
	o.config.Kong, err = o.kong.parse()
	if err != nil {
		return nil, err
	}
	if o.leftOutQueue != "" {
		o.config.Controllers = slices.DeleteFunc(kfsync.Queues(), func(queue string) bool { return queue == o.leftOutQueue || !kfsync.Runs(&o.config, queue) })
	}
	return kfsync.Wire(client, dynamicClient, metrics.New(o.Version, o.metricsObjectNames), &o.config), nil
}
