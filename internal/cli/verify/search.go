package verify

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
)

// This file finds the source's values in other objects, under any name and key.

const (
	// shortestValue leaves out ports, flags and the like.
	shortestValue = 8
	// maxEmbedded is how many values are also looked for inside longer ones, as a password in a URL. The earlier values come first.
	maxEmbedded = 100
)

// commonValues are long enough, and no secret.
var commonValues = sets.New("changeme", "database", "default", "development", "disabled", "localhost", "127.0.0.1", "password", "postgres", "postgresql", "production", "username")

// search looks at each object as it enters the caches, which keep no data of most. Its values are those at the start of the command.
type search struct {
	values   sets.Set[string]
	embedded [][]byte
	// earlier has the values of the history that were replaced, or may yet be.
	earlier sets.Set[string]

	mu    sync.Mutex
	found map[object.Ref]sets.Set[string]
}

// newSearch takes nil for a source or a history that does not exist. The data of a ConfigMap is no secret, and is not looked for.
func newSearch(source *informers.Loaded, h *history.History) *search {
	s := &search{values: sets.New[string](), earlier: sets.New[string](), found: map[object.Ref]sets.Set[string]{}}
	if source == nil || source.Ref().Kind != object.Secret {
		return s
	}
	present := secretsIn(source.Data)
	if h != nil && h.Previous != nil {
		s.earlier = secretsIn(h.Previous.Data)
	}
	if h != nil && h.Stable != nil && !maps.Equal(h.Stable.Data, source.Data) {
		s.earlier = s.earlier.Union(secretsIn(h.Stable.Data))
	}
	s.values = present.Union(s.earlier)
	for _, value := range slices.Concat(sets.List(s.earlier.Difference(present)), sets.List(present))[:min(len(s.values), maxEmbedded)] {
		s.embedded = append(s.embedded, []byte(value))
	}
	return s
}

// secretsIn returns the values that an object would not have by chance.
func secretsIn(data object.Data) sets.Set[string] {
	secrets := sets.New[string]()
	for _, value := range data {
		text := strings.TrimSpace(value.Reveal())
		isPublic := certs.LooksLikeBundle(text) && !strings.Contains(text, "PRIVATE KEY")
		if len(text) >= shortestValue && !isPublic && !commonValues.Has(strings.ToLower(text)) {
			secrets.Insert(text)
		}
	}
	return secrets
}

func (s *search) inspect(ref object.Ref, raw content.Raw) {
	if len(s.values) == 0 || raw.Type == object.HistoryType {
		return
	}
	var found []string
	look := func(held []byte) {
		if whole := bytes.TrimSpace(held); s.values.Has(string(whole)) {
			found = append(found, object.NewValue(string(whole)).Reveal())
		}
		for _, value := range s.embedded {
			if len(held) > len(value) && bytes.Contains(held, value) {
				found = append(found, object.NewValue(string(value)).Reveal())
			}
		}
	}
	for _, held := range raw.Bytes {
		look(held)
	}
	for _, held := range raw.Text {
		look([]byte(held))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.found, ref)
	if len(found) > 0 {
		s.found[ref] = sets.New(found...)
	}
}

func (s *search) foundIn(ref object.Ref) sets.Set[string] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.found[ref]
}

// classify splits the values by the source's data as it is now: those that it no longer has anywhere, and those that are new in it.
func (s *search) classify(data object.Data) (old, newest sets.Set[string]) {
	present := secretsIn(data)
	old = s.values.Difference(present)
	for _, value := range s.embedded {
		for text := range present {
			if strings.Contains(text, string(value)) {
				old.Delete(string(value))
			}
		}
	}
	return old, present.Difference(s.earlier)
}
