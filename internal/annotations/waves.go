package annotations

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
)

// maxWaves does not count the last one, which has the namespaces that are in no other.
const maxWaves = 10

// defaultSoak outlasts the kubelet's refresh of a volume, and a few failed probes after that.
const defaultSoak = 5 * time.Minute

// Rotating is what the annotations about a rotation govern. With a mistake in them, no target gets a new value, whether it is a copy or pulls.
const Rotating = Pushing | Exporting

// Waves is the order in which a source's targets get a new value. They are numbered from zero.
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
	if limit, isValid := read(r, Rotating, maxRestartsKey, parseMaxRestarts); isValid {
		r.declared.MaxRestarts = &limit
	} else if r.has(maxRestartsKey) {
		// The restarts that are under way go on, under the strictest limit that may have been meant.
		r.declared.MaxRestarts = new(1)
	}

	soak, hasSoak := read(r, Rotating, rolloutSoakKey, parseDelay)
	if !hasSoak {
		soak.Duration = defaultSoak
	}
	if !r.has(rolloutOrderKey) {
		r.addIneffective(rolloutSoakKey, "without "+rolloutOrderKey)
	}
	waves, isValid := read(r, Rotating, rolloutOrderKey, r.parser.parseWaves)
	if !isValid {
		return
	}
	waves.Soak, r.declared.Waves = soak.Duration, waves
	for i := range waves.named {
		if doubt := waves.DoubtAbout(i); doubt != "" {
			r.addRemark(rolloutOrderKey, fmt.Sprintf("in %s of %s, %s", waves.Describe(i), rolloutOrderKey, doubt))
		}
	}
}

func parseMaxRestarts(text string) (int, error) {
	limit, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || limit < 0 {
		return 0, fmt.Errorf(`is %.80q; write a number of namespaces, or "0" for no limit`, text)
	}
	return limit, nil
}

// DoubtAbout says why a wave seems to have a comma where a semicolon was meant, as in "team-canary, env=staging" or "env=dev, env=staging". Otherwise it is empty.
func (w *Waves) DoubtAbout(i int) string {
	const advice = `since a comma joins the conditions of one selector; write ";" between two waves`
	requirements := w.named[i].requirements()
	wanted := map[string]sets.Set[string]{}
	for _, r := range requirements {
		switch values := sets.New(r.ValuesUnsorted()...); r.Operator() {
		case operators.Exists:
			return fmt.Sprintf("%q is read as a label and not as a namespace, %s", r.Key(), advice)
		case operators.Equals, operators.DoubleEquals, operators.In:
			if earlier, isRepeated := wanted[r.Key()]; isRepeated && earlier.Intersection(values).Len() == 0 {
				return fmt.Sprintf("the label %q would need two values at once, %s", r.Key(), advice)
			}
			wanted[r.Key()] = values
		}
	}
	return ""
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
