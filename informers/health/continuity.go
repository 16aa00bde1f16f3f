package health

import (
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// maxGap is the longest pause between two watches after which the second may go on where the first ended.
// After a longer one, etcd may have been restored, and nothing would tell when the missed events have all arrived.
const maxGap = 3 * time.Second

// continuity knows whether an informer follows the API server at this moment.
type continuity struct {
	mu sync.Mutex
	// stream is nil between two watches.
	stream *stream
	// endedAt is when the last watch ended. It is zero from a list until the end of the watch that follows it.
	endedAt time.Time
	// pendingList is set from the end of a list until the store shows it.
	pendingList *listedVersions
	// isFrozen keeps all further events from the informer.
	isFrozen atomic.Bool
}

type listedVersions struct {
	// before is the store's version when the list ended.
	before, listed string
}

func (c *continuity) listed(versions listedVersions) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endedAt, c.pendingList = time.Time{}, &versions
}

func (c *continuity) began(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.isStopped() {
		c.stream = s
	}
}

func (c *continuity) ended(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream == s {
		c.stream, c.endedAt = nil, time.Now()
	}
}

// interrupt ends the open watch, if there is one.
func (c *continuity) interrupt() {
	c.mu.Lock()
	s := c.stream
	c.mu.Unlock()
	if s != nil {
		s.Stop()
	}
}

// gap returns how long ago the last watch ended. It reports false while one is open, and right after a list.
func (c *continuity) gap() (time.Duration, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.endedAt), c.stream == nil && !c.endedAt.IsZero()
}

// follows reports whether a watch is open, and the store has all that came before it.
func (c *continuity) follows(storeVersion func() string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if list := c.pendingList; list != nil {
		if version := storeVersion(); version == list.listed || version != list.before {
			c.pendingList = nil
		}
	}
	return c.stream != nil && c.pendingList == nil
}

// stream passes a watch on to the informer, and tells the continuity when it begins and ends.
type stream struct {
	events  chan watch.Event
	stopped chan struct{}
	stop    func()
}

// follow returns the watch as a stream. One that starts with a list begins only when that list is complete.
func (c *continuity) follow(source watch.Interface, startsWithList bool, storeVersion func() string) *stream {
	s := &stream{events: make(chan watch.Event), stopped: make(chan struct{})}
	s.stop = sync.OnceFunc(func() {
		close(s.stopped)
		c.ended(s)
		source.Stop()
	})
	if !startsWithList {
		c.began(s)
	}
	go func() {
		defer close(s.events)
		for {
			event, open := s.receive(source)
			if c.isFrozen.Load() {
				<-s.stopped
				return
			}
			if !open {
				return
			}
			if version, isEnd := endOfList(event); isEnd {
				c.listed(listedVersions{before: storeVersion(), listed: version})
				c.began(s)
			}
			select {
			case s.events <- event:
			case <-s.stopped:
				return
			}
		}
	}()
	return s
}

func (s *stream) receive(source watch.Interface) (event watch.Event, open bool) {
	select {
	case event, open = <-source.ResultChan():
	case <-s.stopped:
	}
	return event, open
}

func endOfList(event watch.Event) (version string, isEnd bool) {
	bookmark, isObject := event.Object.(metav1.Object)
	if event.Type != watch.Bookmark || !isObject {
		return "", false
	}
	return bookmark.GetResourceVersion(), bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}

func (s *stream) ResultChan() <-chan watch.Event {
	return s.events
}

// Stop is called by the informer however the watch ends.
func (s *stream) Stop() {
	s.stop()
}

func (s *stream) isStopped() bool {
	select {
	case <-s.stopped:
		return true
	default:
		return false
	}
}
