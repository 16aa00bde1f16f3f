// Package informers watches the cluster into slim caches: an object that
// keyferry does not manage keeps its identity and little else.
package informers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

// Where the server cannot stream a list, one page at a time is held unslimmed.
const (
	// payloadPageSize is small because every item may weigh a megabyte.
	payloadPageSize = 10
	pageSize        = 250
)

// Caches hands out the caches. A resource is watched only if one is asked for
// before Start, so a sync function that is off needs none of its rights.
type Caches struct {
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	dialects dialect.Set
	factory  kubeinformers.SharedInformerFactory
	watched  []*watched
}

// New returns caches that read annotations in the given dialects.
func New(client kubernetes.Interface, dynamicClient dynamic.Interface, dialects dialect.Set) *Caches {
	// No resync: every change that matters arrives as an event.
	factory := kubeinformers.NewSharedInformerFactory(client, 0)
	return &Caches{client: client, dynamic: dynamicClient, dialects: dialects, factory: factory}
}

// Secrets returns the cache of Secrets.
func (c *Caches) Secrets() Objects {
	secrets := resourceOf("secrets", &corev1.Secret{}, c.client.CoreV1().Secrets(""), payloadPageSize)
	return Objects{caches: c, Cache: Cache[*Object]{object.Secret: inform(c, secrets, c.slimSecret)}}
}

// Objects returns the cache of Secrets and ConfigMaps.
func (c *Caches) Objects() Objects {
	configMaps := resourceOf("configmaps", &corev1.ConfigMap{}, c.client.CoreV1().ConfigMaps(""), payloadPageSize)
	objects := c.Secrets()
	objects.Cache[object.ConfigMap] = inform(c, configMaps, c.slimConfigMap)
	return objects
}

// Start runs the watches until ctx ends.
func (c *Caches) Start(ctx context.Context) {
	c.factory.StartWithContext(ctx)
}

// WaitForSync waits for every cache to be filled, and gives up at the first list that fails.
func (c *Caches) WaitForSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		synced := true
		for _, w := range c.watched {
			if err := w.listing.get(); err != nil {
				return false, err
			}
			synced = synced && w.informer.HasSynced()
		}
		return synced, nil
	})
}

// Ready says why the caches are not synced and current, or returns nil.
func (c *Caches) Ready() error {
	var causes []error
	for _, w := range c.watched {
		causes = append(causes, w.ready())
	}
	return errors.Join(causes...)
}
