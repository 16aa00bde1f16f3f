package match

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
)

var errNoKeySelected = errors.New("selects none of the source's keys; name one that it has")

// KeyFilter selects and renames the keys of an object's data.
type KeyFilter struct {
	selected List
	// newNames has the new names of each renamed key, and oldNames is the reverse.
	newNames map[string][]string
	oldNames map[string]string
}

// Size is about how many bytes the filter holds.
func (f KeyFilter) Size() int {
	size := f.selected.Size()
	for to, from := range f.oldNames {
		size += renameSize + len(from) + len(to)
	}
	return size
}

// Keys parses a list of globs in which an item "old=new" selects and renames.
func Keys(text string) (KeyFilter, error) {
	items := GlobItems(Tighten(text, "="))
	if err := CheckSize(items, GlobCharacters); err != nil {
		return KeyFilter{}, err
	}
	newNames, oldNames := map[string][]string{}, map[string]string{}
	for i, item := range items {
		if !strings.Contains(item, "=") {
			continue
		}
		from, to, _ := strings.Cut(strings.Clone(item), "=")
		if err := cmp.Or(DataKeys.Check(from), DataKeys.Check(to)); err != nil {
			return KeyFilter{}, fmt.Errorf("cannot rename with %.80q: %w", item, err)
		}
		switch other, taken := oldNames[to]; {
		case !taken:
			oldNames[to] = from
			newNames[from] = append(newNames[from], to)
		case other != from:
			return KeyFilter{}, collision(other, from, to)
		}
		items[i] = from
	}
	selected, err := DataKeys.compile(items, true)
	if err != nil {
		return KeyFilter{}, err
	}
	return KeyFilter{selected: selected.OrAll(), newNames: newNames, oldNames: oldNames}, nil
}

// PlainKeys parses a filter that knows neither exclusions nor renames.
func PlainKeys(text string) (KeyFilter, error) {
	selected, err := DataKeys.PlainGlobs(text)
	return KeyFilter{selected: selected}, err
}

// OutputsOf returns the names under which a key passes the filter.
func (f KeyFilter) OutputsOf(key string) []string {
	if !f.selected.Matches(key) {
		return nil
	}
	if names, renamed := f.newNames[key]; renamed {
		return names
	}
	return []string{key}
}

// InputsOf returns the keys that would pass the filter under that name.
func (f KeyFilter) InputsOf(name string) []string {
	var keys []string
	if key, renamed := f.oldNames[name]; renamed && f.selected.Matches(key) {
		keys = append(keys, key)
	}
	if _, renamed := f.newNames[name]; !renamed && f.selected.Matches(name) {
		keys = append(keys, name)
	}
	return keys
}

// usualKeystores are the keys in which cert-manager repeats tls.key.
var usualKeystores = []string{"keystore.p12", "keystore.jks", "key.der", "tls-combined.pem"}

// Withheld returns the keys that the filter selects and Apply drops: a keystore holds the private key,
// so it passes only if tls.key does, or if the filter spells its name out. keystores adds to the usual names.
func (f KeyFilter) Withheld(data object.Data, keystores []string) []string {
	if _, hasKey := data[corev1.TLSPrivateKeyKey]; !hasKey || f.selected.Matches(corev1.TLSPrivateKeyKey) {
		return nil
	}
	return slices.DeleteFunc(data.Keys(), func(key string) bool {
		isKeystore := slices.Contains(usualKeystores, key) || slices.Contains(keystores, key)
		return !isKeystore || !f.selected.Matches(key) || f.selected.SpellsOut(key)
	})
}

// Apply returns the data that passes the filter, under its new names.
func (f KeyFilter) Apply(data object.Data) (object.Data, error) {
	passed, inputs := object.Data{}, map[string]string{}
	for _, key := range data.Keys() {
		for _, name := range f.OutputsOf(key) {
			if other, taken := inputs[name]; taken {
				return nil, collision(other, key, name)
			}
			passed[name] = data[key]
			inputs[name] = key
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
