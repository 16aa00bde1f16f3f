package match

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
)

var errNoKeySelected = errors.New("selects none of the source's keys; name one that it has")

// KeyFilter selects and renames the keys of a payload.
type KeyFilter struct {
	selected List
	renames  map[string][]string
}

// Keys parses a list of globs in which an item "old=new" selects and renames.
func Keys(text string) (KeyFilter, error) {
	items := globItems(Tighten(text, "="))
	if err := CheckSize(items, globCharacters); err != nil {
		return KeyFilter{}, err
	}
	renames, origins := map[string][]string{}, map[string]string{}
	for i, item := range items {
		from, to, renamed := strings.Cut(item, "=")
		if !renamed {
			continue
		}
		if err := cmp.Or(DataKeys.Check(from), DataKeys.Check(to)); err != nil {
			return KeyFilter{}, fmt.Errorf("cannot rename with %.80q: %w", item, err)
		}
		switch origin, taken := origins[to]; {
		case !taken:
			origins[to], renames[from] = from, append(renames[from], to)
		case origin != from:
			return KeyFilter{}, collision(origin, from, to)
		}
		items[i] = from
	}
	selected, err := DataKeys.compile(items, true)
	if err != nil {
		return KeyFilter{}, err
	}
	return KeyFilter{selected: selected.OrAll(), renames: renames}, nil
}

// PlainKeys parses a filter that knows neither exclusions nor renames.
func PlainKeys(text string) (KeyFilter, error) {
	selected, err := DataKeys.PlainGlobs(text)
	return KeyFilter{selected: selected}, err
}

// Apply returns what passes the filter, under the names that it passes by.
func (f KeyFilter) Apply(data object.Data) (object.Data, error) {
	passed, origins := object.Data{}, map[string]string{}
	for _, key := range slices.DeleteFunc(data.Keys(), func(key string) bool { return !f.selected.Matches(key) }) {
		names, renamed := f.renames[key]
		if !renamed {
			names = []string{key}
		}
		for _, name := range names {
			if origin, taken := origins[name]; taken {
				return nil, collision(origin, key, name)
			}
			passed[name], origins[name] = data[key], key
		}
	}
	if len(passed) == 0 && len(data) > 0 {
		return nil, errNoKeySelected
	}
	return passed, nil
}

func collision(first, second, name string) error {
	return fmt.Errorf("would put both %q and %q under the key %q; rename or exclude one", first, second, name)
}
