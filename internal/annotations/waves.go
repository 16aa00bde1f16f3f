package annotations

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
)

// maxWaves does not count the last one, which has the namespaces that are in no other.
const maxWaves = 10

// Waves is the order in which a source's copies get a new value. They are numbered from zero.
type Waves struct {
	// Soak is how long a wave has a value before the next one gets it.
	Soak  time.Duration
	named []wave
}

type wave struct {
	text string
	selection
}

// Count includes the last wave.
func (w *Waves) Count() int {
	return len(w.named) + 1
}

// Of returns the first wave that the namespace matches.
func (w *Waves) Of(namespace string, namespaceLabels labels.Set) int {
	if i := slices.IndexFunc(w.named, func(named wave) bool { return named.has(namespaceLabels, namespace) }); i >= 0 {
		return i
	}
	return len(w.named)
}

// Describe names a wave for people, who count from one.
func (w *Waves) Describe(i int) string {
	if i == len(w.named) {
		return fmt.Sprintf("wave %d (the other namespaces)", i+1)
	}
	return fmt.Sprintf("wave %d (%.100s)", i+1, w.named[i].text)
}

// Order differs between two orders, whatever their soak.
func (w *Waves) Order() string {
	var texts []string
	for _, named := range w.named {
		texts = append(texts, named.text)
	}
	return strings.Join(texts, ";")
}

// Size is about how many bytes the waves hold.
func (w *Waves) Size() int {
	size := 0
	for _, named := range w.named {
		size += valueSize + len(named.text) + named.list.names.Size()
		if named.selector != nil {
			size += sizeOfSelector(named.selector)
		}
	}
	return size
}

func readWaves(r *reader) {
	soak, _ := read(r, Pushing, rolloutSoakKey, parseDelay)
	waves, isValid := read(r, Pushing, rolloutOrderKey, r.parser.parseWaves)
	if isValid {
		waves.Soak, r.declared.Waves = soak.Duration, waves
	}
	if !r.has(rolloutOrderKey) {
		r.addIneffective(rolloutSoakKey, "without "+rolloutOrderKey)
	}
}

func (p Parser) parseWaves(text string) (*Waves, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), ";")
	if count := strings.Count(text, ";") + 1; count > maxWaves {
		return nil, fmt.Errorf("has %d waves, and the limit is %d; join some with commas", count, maxWaves)
	}
	waves := &Waves{}
	for i, part := range strings.Split(text, ";") {
		s, err := p.parseWave(part)
		if err != nil {
			return nil, fmt.Errorf("has a mistake in wave %d, which %w", i+1, err)
		}
		waves.named = append(waves.named, wave{strings.Clone(strings.Join(strings.Fields(part), " ")), s})
	}
	return waves, nil
}

func (p Parser) parseWave(text string) (s selection, err error) {
	switch {
	case !match.HasItems(text):
		return s, errors.New(`is empty; write namespaces or a label selector for each wave, with ";" between the waves`)
	case !strings.ContainsAny(text, "=("):
		s.list.names, err = match.Namespaces.Selection(text)
		if err != nil {
			return s, fmt.Errorf("is no list of namespaces: %w", err)
		}
		return s, nil
	case p.LacksNamespaceLabels:
		return s, errLabelsUnknown
	}
	s.selector, err = parseSelector(text)
	return s, err
}
