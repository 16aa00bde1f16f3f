package propagation

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
)

// history finds the generated keys that have had a value, when the Secret itself no longer says so.
type history struct {
	graph  sources.Graph
	copies factory.Index[object.Ref, *informers.Object]

	mu sync.Mutex
	// marked has each Secret's last mark, which kubectl replace and Helm's --force take away with the values.
	marked map[object.Ref]markedKeys
}

type markedKeys struct {
	uid  types.UID
	keys []string
}

func (h *history) Saw(target *informers.Loaded) {
	var keys []string
	marked := annotations.GeneratedKeys(target.Content())
	for _, g := range target.Rules.Parts().Generated {
		if slices.Contains(marked, g.Key) {
			keys = append(keys, g.Key)
		}
	}
	if len(keys) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.marked[target.Ref()] = markedKeys{target.UID, keys}
}

func (h *history) Gone(target object.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.marked, target)
}

func (h *history) lastMark(target *informers.Loaded) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.marked[target.Ref()]; last.uid == target.UID {
		return last.keys
	}
	return nil
}

// Recall returns keys without their values. It looks at other objects only for a key that is empty and not in the mark.
func (h *history) Recall(ctx context.Context, target *informers.Loaded) (fill.Recalled, error) {
	recalled, marked := fill.Recalled{Data: object.Data{}}, annotations.GeneratedKeys(target.Content())
	var doubtful []string
	for _, g := range target.Rules.Parts().Generated {
		switch {
		case !target.Data[g.Key].Empty(), slices.Contains(marked, g.Key):
		case slices.Contains(h.lastMark(target), g.Key):
			recalled.Data[g.Key] = object.Value{}
		default:
			doubtful = append(doubtful, g.Key)
		}
	}
	if len(doubtful) == 0 {
		return recalled, nil
	}
	for _, served := range h.graph.ServedBy(target.Ref(), h.copies) {
		if served.Target.HasTooManyFields() {
			continue
		}
		o, err := informers.Load(ctx, h.graph.Objects, served.Target)
		if err != nil {
			return recalled, err
		}
		for _, key := range doubtful {
			if wasFilledWith(o, served, annotations.OutputsOf(key, target.Rules.Filters...)) {
				recalled.Data[key] = object.Value{}
			}
		}
	}
	recalled.Unknown = sources.UnknownFor(target.Cached(), h.graph.Objects.Coverage())
	return recalled, nil
}

// wasFilledWith reports whether a target has a value that came from any of the keys which its source offers under those names.
func wasFilledWith(o *informers.Loaded, served sources.Served, names []string) bool {
	var keys []string
	switch content := o.Content(); served.Method {
	case annotations.ByCopy:
		keys = names
	case annotations.ByPull:
		for _, name := range names {
			if served.Filter == nil {
				keys = append(keys, name)
			} else {
				keys = append(keys, annotations.OutputsOf(name, *served.Filter)...)
			}
		}
		// A pull that replaces the data leaves no mark.
		if pulled := annotations.PulledKeys(content); served.Pulls[0].Merge {
			keys = slices.DeleteFunc(keys, func(key string) bool { return !slices.Contains(pulled, key) })
		}
	case annotations.ByTemplate:
		written := annotations.TemplateKeys(content)
		for _, reference := range o.Rules.Parts().Template.References() {
			if reference.Name == served.Name && slices.Contains(names, reference.Key) && slices.Contains(written, reference.Into) {
				keys = append(keys, reference.Into)
			}
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool { return !o.Data[key].Empty() })
}
