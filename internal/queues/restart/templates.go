package restart

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// trustedFor is how long a change of template is compared with the versions of objects. After etcd is restored, those start again from lower numbers.
const trustedFor = time.Minute

// templateChanges remembers when each workload's pod template last changed. A rollout that began after the data
// changed does the job of a restart. Only a change that was seen as it happened counts, since nothing else tells the order.
type templateChanges struct {
	mu         sync.Mutex
	byWorkload map[object.Ref]templateChange
}

type templateChange struct {
	template uint64
	// version is the workload's, at a moment before any pod of the template was created. It is empty if that is not known.
	version string
	seen    time.Time
}

func (t *templateChanges) record(change slim.Change[*workload.Workload]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w, ref := change.After, change.Latest().Ref()
	if w == nil || w.Pods == nil {
		delete(t.byWorkload, ref)
		return
	}
	last, isKnown := t.byWorkload[ref]
	// A paused Deployment's new template takes effect when it is resumed.
	if isKnown && (w.Pods.Template == last.template || w.Pods.Obstacle != "") {
		return
	}
	latest := templateChange{template: w.Pods.Template, seen: time.Now()}
	// A workload that has just opted in is neither: its template may be as old as its pods.
	isCreated := change.Before == nil && !change.Initial && w.Generation == 1
	isEdited := isKnown && change.Before != nil && w.Generation == change.Before.Generation+1
	if (isCreated || isEdited) && !w.Pods.IsObserved && w.Pods.Obstacle == "" {
		latest.version = w.ResourceVersion
	}
	t.byWorkload[ref] = latest
}

// isNewerThan reports whether the workload's present template came after this version of the object.
// It goes by resourceVersions, because the two watches can deliver in any order.
func (t *templateChanges) isNewerThan(w *workload.Workload, o *informers.Object) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.byWorkload[w.Ref()]
	order, err := resourceversion.CompareResourceVersion(o.ResourceVersion, last.version)
	return err == nil && order < 0 && last.template == w.Pods.Template && time.Since(last.seen) < trustedFor
}
