package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// patience only bounds a run that has gone wrong.
const patience = 5 * time.Minute

// targets is the objects of one name, or with none all of a resource. A namespace "source" is left out if they have a name.
type targets struct {
	resource schema.GroupVersionResource
	name     string
}

func secretsNamed(name string) targets {
	return targets{corev1.SchemeGroupVersion.WithResource("secrets"), name}
}

func configMapsNamed(name string) targets {
	return targets{corev1.SchemeGroupVersion.WithResource("configmaps"), name}
}

// arrivals is a watch on the targets, which shows when writes arrive whoever makes them.
type arrivals struct {
	*bench
	targets targets
	watch   watch.Interface
}

// watchFor starts at this moment. It asks for metadata alone, to take little of the API server's time.
func (b *bench) watchFor(t targets) *arrivals {
	client, err := metadata.NewForConfig(b.cluster.Admin.Config)
	b.must(err)
	resource := client.Resource(t.resource)
	now, err := resource.List(b.ctx, metav1.ListOptions{Limit: 1})
	b.must(err)
	open := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		if t.name != "" {
			options.FieldSelector = "metadata.name=" + t.name
		}
		return resource.Watch(ctx, options)
	}
	stream, err := watchtools.NewRetryWatcherWithContext(b.ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: open})
	b.must(err)
	return &arrivals{bench: b, targets: t, watch: stream}
}

func (a *arrivals) stop() {
	a.watch.Stop()
}

// await returns when n more writes have arrived.
func (a *arrivals) await(n int) {
	for timeout := time.After(patience); n > 0; {
		select {
		case event := <-a.watch.ResultChan():
			written, isObject := event.Object.(metav1.Object)
			if !isObject {
				a.fail(fmt.Sprint("the watch has ended: ", event.Object))
			}
			if a.targets.name == "" || written.GetNamespace() != "source" {
				n--
			}
		case <-timeout:
			a.fail(fmt.Sprintf("%d writes to %v did not come", n, a.targets))
		}
	}
}

// time returns the seconds from the start of change until n writes have arrived.
func (a *arrivals) time(n int, change func() error) float64 {
	start, changed := time.Now(), make(chan struct{})
	go func() {
		defer close(changed)
		a.must(change())
	}()
	a.await(n)
	seconds := time.Since(start).Seconds()
	<-changed
	return seconds
}

// awaitWrites makes a change, and returns when n writes have arrived.
func (b *bench) awaitWrites(t targets, n int, change func() error) {
	arrivals := b.watchFor(t)
	defer arrivals.stop()
	arrivals.time(n, change)
}
