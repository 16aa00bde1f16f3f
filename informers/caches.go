// Package informers has the caches that the sync functions share: Secrets,
// ConfigMaps and Namespaces. An object that keyferry does not manage keeps its
// identity and little else. A function watches any other kind through Factory.
package informers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

type identity = factory.Identity

// Caches hands out the caches. A resource is watched only if one is asked for
// before Start, so a sync function that is off needs none of its rights.
type Caches struct {
	factory  *factory.Factory
	parser   annotations.Parser
	payloads *content.Store[shared]
	// changed says that payloads may have content that no object has any more.
	changed chan struct{}
	// objects has the informers that have been asked for.
	objects Cache[*Object]
	// namespaceCache and census are nil until they are asked for.
	namespaceCache Cache[*Namespace]
	census         *Census
	confirmer      confirmer
	// inspect may be nil.
	inspect func(object.Ref, content.Raw)
}

// New returns caches that watch nothing yet. Without namespaces, they cover the whole cluster.
func New(client kubernetes.Interface, dynamicClient dynamic.Interface, parser annotations.Parser, namespaces []string) *Caches {
	return &Caches{
		factory:   factory.NewFactory(client, dynamicClient, namespaces),
		parser:    parser,
		payloads:  content.NewStore[shared](content.DefaultBudget()),
		changed:   make(chan struct{}, 1),
		objects:   Cache[*Object]{},
		confirmer: confirmer{listing: make(chan struct{}, 1)},
	}
}

// Parser reads the annotations of all that is cached.
func (c *Caches) Parser() annotations.Parser {
	return c.parser
}

// Factory is where a sync function adds the informers for a kind of its own.
// They start with these caches, and count towards Ready.
func (c *Caches) Factory() *factory.Factory {
	return c.factory
}

// Coverage says which namespaces the caches have now. It is for questions about many objects, such as a count. Lookup answers for a single one.
func (c *Caches) Coverage() *namespaced.Coverage {
	return c.factory.Namespaced.Coverage()
}

// Dialects returns the dialects that are enabled.
func (c *Caches) Dialects() annotations.Dialects {
	return c.parser.Dialects
}

// Secrets returns the cache of Secrets.
func (c *Caches) Secrets() Objects {
	// Once the informers run, they read the map.
	if c.objects[object.Secret] == nil {
		secrets := factory.NewResource("secrets", &corev1.Secret{}, c.factory.Client.CoreV1().Secrets, factory.PayloadPageSize)
		c.objects[object.Secret] = factory.Inform(c.factory, secrets, c.slimSecret)
	}
	return Objects{caches: c, Cache: Cache[*Object]{object.Secret: c.objects[object.Secret]}}
}

// Objects returns the cache of Secrets and ConfigMaps.
func (c *Caches) Objects() Objects {
	objects := c.Secrets()
	if c.objects[object.ConfigMap] == nil {
		configMaps := factory.NewResource("configmaps", &corev1.ConfigMap{}, c.factory.Client.CoreV1().ConfigMaps, factory.PayloadPageSize)
		c.objects[object.ConfigMap] = factory.Inform(c.factory, configMaps, c.slimConfigMap)
	}
	objects.Cache[object.ConfigMap] = c.objects[object.ConfigMap]
	return objects
}

// Inspect shows each Secret and ConfigMap to a function as it arrives, before its data is dropped. It must be called before Start.
func (c *Caches) Inspect(inspect func(object.Ref, content.Raw)) {
	c.inspect = inspect
}

// Start runs the watches until ctx ends.
func (c *Caches) Start(ctx context.Context) {
	c.factory.Start(ctx)
	go c.sweep(ctx)
}

// WaitForSync waits for every cache to be filled, and gives up at the first list that fails.
func (c *Caches) WaitForSync(ctx context.Context) error {
	return c.factory.WaitForSync(ctx)
}

// Ready says why the caches are not synced and current, or returns nil.
func (c *Caches) Ready() error {
	return c.factory.Ready()
}

// Probe keeps Ready current until ctx ends.
func (c *Caches) Probe(ctx context.Context) {
	c.factory.Probe(ctx)
}
