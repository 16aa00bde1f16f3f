package annotations

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// maxOrigins bounds the mark. Past it, a target is kept for the first ones only.
const maxOrigins = 20

// Origin is a Secret with generated values. Its UID tells it from a Secret that was created again under its name, and has lost them.
type Origin struct {
	object.Ref
	UID types.UID
}

// Origins are those that a target's data comes from, however far up a chain. The target has them in a mark, as namespace/name/uid,
// so that it is known to hold their values when they and their histories are gone, and whatever any annotation says by then.
type Origins []Origin

func readOrigins(r *reader) {
	if r.self.Kind != object.Secret {
		return
	}
	r.declared.hasGenerated = r.meta.Annotations[generatedKeysMark] != ""
	items := strings.SplitN(r.meta.Annotations[generatedInMark], ",", maxOrigins+1)
	for _, item := range items[:min(len(items), maxOrigins)] {
		const maxUID = 64
		place, uid := path.Split(item)
		ref, err := parsePath(object.Secret, "")(strings.TrimSuffix(place, "/"))
		if err == nil && len(uid) <= maxUID && ref != r.self {
			r.declared.GeneratedIn = append(r.declared.GeneratedIn, Origin{ref, types.UID(strings.Clone(uid))})
		}
	}
}

// HasGenerated reports whether the Secret's mark says that it has had generated values.
func (r *Rules) HasGenerated() bool {
	return r.hasGenerated && !r.IsCopy()
}

// Write sets the mark on editable content, or removes it if there are no origins.
func (all Origins) Write(content object.Content) {
	items := sets.New[string]()
	for _, origin := range all {
		items.Insert(origin.Path() + "/" + string(origin.UID))
	}
	setMark(content, generatedInMark, strings.Join(sets.List(items)[:min(len(items), maxOrigins)], ","), len(items) > 0)
}
