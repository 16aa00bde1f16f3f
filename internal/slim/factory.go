// Package slim watches any kind of object into a cache of slim objects, which
// keep their identity and only the fields that keyferry needs. It knows no
// particular kind: whoever needs one describes its Resource and calls Inform.
package slim

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

// Factory runs the informers and reports their health. A resource is watched only
// if it is asked for before Start, so a queue that is off needs none of its rights.
type Factory struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	// shared has one of client-go's factories per resource, because each tells its informers apart by Go type alone.
	shared  map[string]kubeinformers.SharedInformerFactory
	watched []*watched
}

// NewFactory returns a factory that watches nothing yet.
func NewFactory(client kubernetes.Interface, dynamicClient dynamic.Interface) *Factory {
	return &Factory{Client: client, Dynamic: dynamicClient, shared: map[string]kubeinformers.SharedInformerFactory{}}
}

func (f *Factory) sharedFor(resource string) kubeinformers.SharedInformerFactory {
	if f.shared[resource] == nil {
		// There is no resync, because every change that matters arrives as an event.
		f.shared[resource] = kubeinformers.NewSharedInformerFactory(f.Client, 0)
	}
	return f.shared[resource]
}

// Start runs the watches until ctx ends.
func (f *Factory) Start(ctx context.Context) {
	for _, shared := range f.shared {
		shared.StartWithContext(ctx)
	}
}

// WaitForSync waits for every cache to be filled, and gives up at the first list that fails.
func (f *Factory) WaitForSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		synced := true
		for _, w := range f.watched {
			if err := w.listing.get(); err != nil {
				return false, err
			}
			synced = synced && w.informer.HasSynced()
		}
		return synced, nil
	})
}

// Ready says why the caches are not synced and current, or returns nil.
func (f *Factory) Ready() error {
	var causes []error
	for _, w := range f.watched {
		causes = append(causes, w.ready())
	}
	return errors.Join(causes...)
}
