// Package template is the language of keyferry.io/template: text with references to keys, and no conditions or loops.
// Its errors name a place in the template, and never a value.
package template

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	yamlv3 "sigs.k8s.io/yaml/goyaml.v3"

	"github.com/keyferry/keyferry/internal/match"
)

// The names that need no source.
const (
	// Self has the target's other keys, those of the template included.
	Self = "self"
	// Previous has the value that each generated key had before its present one. A source of that name wins.
	Previous = "previous"
)

// docs/annotations.md states these limits.
const (
	maxLength     = 16 << 10
	maxKeys       = 100
	maxReferences = 200
	maxFilters    = 5
)

// What a parsed entry and a parsed reference hold besides their text, in bytes.
const entrySize, referenceSize = 96, 160

// Template is never changed once parsed.
type Template struct {
	// entries has each key after those that it reads.
	entries []entry
	size    int
}

// entry is one key of the target. Its text is literals[0], references[0], literals[1] and so on.
type entry struct {
	key        string
	literals   []string
	references []Reference
}

// Reference is one $(name.key|filter).
type Reference struct {
	Name, Key string
	// Into is the key of the target that the value goes into, and Line is where that key is in the annotation.
	Into    string
	Line    int
	filters []filter
}

// String names the reference's place.
func (r Reference) String() string {
	return fmt.Sprintf("$(%s.%s) under the key %q (line %d)", r.Name, r.Key, r.Into, r.Line)
}

// Parse reads a YAML map from key to text. Its errors continue a sentence that starts with the annotation's key.
func Parse(text string) (*Template, error) {
	if length := len(strings.TrimSpace(text)); length > maxLength {
		return nil, fmt.Errorf("has %d KiB, and the limit is %d KiB; keep the fixed text in a ConfigMap", (length+1023)>>10, maxLength>>10)
	}
	pairs, err := readMap(text)
	if err != nil {
		return nil, err
	}
	t, references := &Template{}, 0
	for pair := range slices.Chunk(pairs, 2) {
		e, err := parseEntry(pair[0], pair[1])
		if err != nil {
			return nil, err
		}
		if slices.Contains(t.Keys(), e.key) {
			return nil, fmt.Errorf("has the key %q twice (line %d); remove one", e.key, pair[0].Line)
		}
		t.entries, references = append(t.entries, e), references+len(e.references)
		t.size += entrySize + len(e.key) + len(pair[1].Value) + referenceSize*len(e.references)
		if references > maxReferences {
			return nil, fmt.Errorf("has more than %d references, which is the limit", maxReferences)
		}
	}
	t.entries, err = inOrderOfUse(t.entries)
	return t, err
}

// inOrderOfUse puts each entry after the entries that it reads through Self.
func inOrderOfUse(waiting []entry) ([]entry, error) {
	var ordered []entry
	unmade := sets.New[string]()
	for _, e := range waiting {
		unmade.Insert(e.key)
	}
	mustWait := func(r Reference) bool { return r.Name == Self && unmade.Has(r.Key) }
	for len(waiting) > 0 {
		i := slices.IndexFunc(waiting, func(e entry) bool { return !slices.ContainsFunc(e.references, mustWait) })
		if i < 0 {
			first := waiting[0].references
			return nil, fmt.Errorf("has keys that are made from each other, from %s on; a key cannot need itself", first[slices.IndexFunc(first, mustWait)])
		}
		unmade.Delete(waiting[i].key)
		ordered, waiting = append(ordered, waiting[i]), slices.Delete(waiting, i, i+1)
	}
	return ordered, nil
}

// readMap returns keys and values in turn. It takes them as nodes, so that 0755 and no stay as they were typed, and no alias is expanded.
func readMap(text string) ([]*yamlv3.Node, error) {
	const form = "write a line such as KEY: $(name.key) for each key"
	decoder := yamlv3.NewDecoder(strings.NewReader(dedent(text)))
	var document, another yamlv3.Node
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("is empty; " + form)
	case err != nil:
		return nil, fmt.Errorf("is not YAML: %.200q; put text that has \": \" or begins with a sign in single quotes", strings.TrimPrefix(err.Error(), "yaml: "))
	case !errors.Is(decoder.Decode(&another), io.EOF):
		return nil, errors.New(`goes on after its map; remove the "---", or indent the lines alike`)
	}
	root := document.Content[0]
	switch {
	case root.Kind != yamlv3.MappingNode || len(root.Content) == 0:
		return nil, errors.New("is no map from key to text; " + form)
	case len(root.Content) > 2*maxKeys:
		return nil, fmt.Errorf("has %d keys, and the limit is %d", len(root.Content)/2, maxKeys)
	}
	return root.Content, nil
}

// dedent takes the first line's indentation off every line that has it, and keeps the lines' numbers.
func dedent(text string) string {
	body := strings.TrimLeft(text, " \t\r\n")
	head := text[:len(text)-len(body)]
	indentation := head[strings.LastIndexAny(head, "\r\n")+1:]
	return strings.Repeat("\n", strings.Count(head, "\n")) + strings.ReplaceAll(body, "\n"+indentation, "\n")
}

func parseEntry(key, value *yamlv3.Node) (entry, error) {
	if err := match.DataKeys.Check(key.Value); err != nil || key.Kind != yamlv3.ScalarNode {
		return entry{}, fmt.Errorf("has %.80q in line %d, which is no legal key; use letters, digits, '-', '_' and '.'", key.Value, key.Line)
	}
	if value.Kind != yamlv3.ScalarNode || value.Anchor != "" || value.Style&yamlv3.TaggedStyle != 0 {
		return entry{}, fmt.Errorf("has YAML and not text under the key %q (line %d); put it in single quotes", key.Value, key.Line)
	}
	e := entry{key: key.Value}
	var literal strings.Builder
	for rest := value.Value; ; {
		before, after, hasMore := strings.Cut(rest, "$(")
		if !hasMore {
			e.literals = append(e.literals, literal.String()+rest)
			return e, nil
		}
		// As in a container's env, two dollar signs stand for one.
		text := strings.TrimRight(before, "$")
		dollars := len(before) - len(text) + 1
		literal.WriteString(text + strings.Repeat("$", dollars/2))
		if dollars%2 == 0 {
			literal.WriteString("(")
			rest = after
			continue
		}
		inside, after, isClosed := strings.Cut(after, ")")
		reference, err := parseReference(inside, isClosed)
		if err != nil {
			return entry{}, fmt.Errorf("has %.60q under the key %q (line %d), which %w", "$("+inside+")", key.Value, key.Line, err)
		}
		reference.Into, reference.Line = key.Value, key.Line
		e.literals, e.references, rest = append(e.literals, literal.String()), append(e.references, reference), after
		literal.Reset()
	}
}

func parseReference(inside string, isClosed bool) (r Reference, err error) {
	parts := strings.SplitN(inside, "|", maxFilters+2)
	name, key, _ := strings.Cut(parts[0], ".")
	r.Name, r.Key = strings.TrimSpace(name), strings.TrimSpace(key)
	switch {
	case !isClosed:
		return r, errors.New(`lacks its ")"; add that, or write $$( for a literal $(`)
	case !IsName(r.Name) || match.DataKeys.Check(r.Key) != nil:
		return r, errors.New("is not $(name.key); correct it, or write $$( for a literal $(")
	case len(parts) > maxFilters+1:
		return r, fmt.Errorf("has more than %d filters, which is the limit", maxFilters)
	}
	for _, part := range parts[1:] {
		f, err := parseFilter(part)
		if err != nil {
			return r, err
		}
		r.filters = append(r.filters, f)
	}
	return r, nil
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// IsName reports whether a source can have that name.
func IsName(name string) bool {
	return namePattern.MatchString(name)
}

// Size is about how many bytes the template holds.
func (t *Template) Size() int {
	return t.size
}

// Keys returns those that it writes.
func (t *Template) Keys() []string {
	keys := make([]string, len(t.entries))
	for i, e := range t.entries {
		keys[i] = e.key
	}
	return keys
}

// References returns all of them, in order.
func (t *Template) References() []Reference {
	var all []Reference
	for _, e := range t.entries {
		all = append(all, e.references...)
	}
	return all
}

// userInfo is the part of a URL between "://" and "@".
var userInfo = regexp.MustCompile(`://[^/\s@]*@`)

// Unescaped returns the references that stand in a URL's user name or password, and lack the filter url.
func (t *Template) Unescaped() []Reference {
	var unescaped []Reference
	for _, e := range t.entries {
		// One letter stands for each reference.
		spans, position := userInfo.FindAllStringIndex(strings.Join(e.literals, "x"), -1), 0
		for i, r := range e.references {
			position += len(e.literals[i]) + 1
			isInside := slices.ContainsFunc(spans, func(span []int) bool { return span[0] < position && position < span[1] })
			if isInside && !slices.Contains(r.filters, urlFilter) {
				unescaped = append(unescaped, r)
			}
		}
	}
	return unescaped
}
