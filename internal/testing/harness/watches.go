package harness

import (
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
)

// watches stands between the fake's watches and keyferry, so that a test can make a cache late or stale.
type watches struct {
	mu sync.Mutex
	// lagging has a channel for each resource whose events are kept back. Closing it lets them through.
	lagging      map[string]chan struct{}
	disconnected map[string]bool
	open         map[string][]watch.Interface
}

func newWatches() *watches {
	return &watches{lagging: map[string]chan struct{}{}, disconnected: map[string]bool{}, open: map[string][]watch.Interface{}}
}

// Lag keeps the events of a resource from keyferry, which cannot tell, until the returned function is called.
func (h *Harness) Lag(resource string) (catchUp func()) {
	caughtUp := make(chan struct{})
	h.watches.locked(func(w *watches) { w.lagging[resource] = caughtUp })
	return func() {
		h.watches.locked(func(w *watches) { delete(w.lagging, resource) })
		close(caughtUp)
	}
}

// Disconnect ends keyferry's watches of a resource, and fails new ones until the returned function is called.
func (h *Harness) Disconnect(resource string) (reconnect func()) {
	h.watches.locked(func(w *watches) {
		w.disconnected[resource] = true
		for _, open := range w.open[resource] {
			open.Stop()
		}
	})
	return func() { h.watches.locked(func(w *watches) { delete(w.disconnected, resource) }) }
}

func (w *watches) locked(use func(*watches)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(w)
}

// reactTo returns a reaction that opens the watch on the fake, and passes its events on.
func (w *watches) reactTo(fake *clienttesting.Fake) clienttesting.WatchReactionFunc {
	return func(action clienttesting.Action) (bool, watch.Interface, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		resource := action.GetResource().Resource
		if w.disconnected[resource] {
			return true, nil, errors.New("the connection is down")
		}
		_, source, err := fake.WatchReactionChain[0].React(action)
		if err != nil {
			return true, nil, err
		}
		events := make(chan watch.Event)
		proxy := watch.NewProxyWatcher(events)
		w.open[resource] = append(w.open[resource], proxy)
		go w.pass(resource, source, events, proxy.StopChan())
		return true, proxy, nil
	}
}

func (w *watches) pass(resource string, source watch.Interface, events chan<- watch.Event, stopped <-chan struct{}) {
	defer close(events)
	defer source.Stop()
	for {
		var event watch.Event
		select {
		case event = <-source.ResultChan():
		case <-stopped:
			return
		}
		var caughtUp chan struct{}
		w.locked(func(w *watches) { caughtUp = w.lagging[resource] })
		if caughtUp != nil {
			select {
			case <-caughtUp:
			case <-stopped:
				return
			}
		}
		select {
		case events <- event:
		case <-stopped:
			return
		}
	}
}
