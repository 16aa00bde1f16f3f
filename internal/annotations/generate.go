package annotations

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// ByGenerator fills keys with random values, which it takes from the history.
var ByGenerator = Method{Name: "generator", Activity: Building}

// Encoding is a kind of generated value.
type Encoding string

// The kinds.
const (
	Alnum  Encoding = "alnum"
	Hex    Encoding = "hex"
	Base64 Encoding = "base64"
	UUID   Encoding = "uuid"
)

// The bounds and the default of Generated.Length.
const minLength, maxLength, defaultLength = 8, 1024, 32

// Generated asks for a random value.
type Generated struct {
	Key      string
	Encoding Encoding
	// Length is in characters for Alnum, and else in random bytes.
	Length int
}

func (r *Rules) fillByGenerating() *Fill {
	var keys []string
	for _, g := range r.Parts().Generated {
		keys = append(keys, g.Key)
	}
	if len(keys) == 0 {
		return nil
	}
	return &Fill{Method: ByGenerator, Keys: keys}
}

func readGenerated(r *reader) {
	if r.self.Kind != object.Secret {
		return
	}
	if !r.has(generateKey) {
		r.addIneffective(generationKey, "without "+generateKey)
		r.addIneffective(rotateEveryKey, "without "+generateKey)
	}
	period, _ := read(r, Building, rotateEveryKey, parsePeriod)
	generated, isValid := read(r, Building, generateKey, nonEmpty(parseGenerated))
	if !isValid {
		return
	}
	r.parts().Generated, r.parts().RotateEvery = generated, period
	// The text can be as long as any annotation.
	if text := strings.TrimSpace(r.meta.Annotations[generationKey]); text != "" {
		r.parts().generation = fmt.Sprintf("%.12x", sha256.Sum256([]byte(text)))
	}
}

func parsePeriod(text string) (time.Duration, error) {
	period, err := parseDelay(text)
	if err != nil || period.Duration < time.Minute {
		return 0, fmt.Errorf("is %.80q; write a duration of at least 1m, in hours or minutes, such as 720h for 30 days", text)
	}
	return period.Duration, nil
}

// parseGenerated reads items of the form key[=kind[:length]].
func parseGenerated(text string) ([]Generated, error) {
	if _, err := parseBool(text); err == nil {
		return nil, fmt.Errorf("is %.80q, but it takes the keys to fill, such as password or token=hex:32", text)
	}
	items := match.Items(match.Tighten(text, "=", ":"))
	if len(items) > maxGenerated {
		return nil, fmt.Errorf("has %d keys, and the limit is %d", len(items), maxGenerated)
	}
	var all []Generated
	for _, item := range items {
		key, kind, hasKind := strings.Cut(item, "=")
		if err := match.DataKeys.Check(key); err != nil {
			return nil, fmt.Errorf("needs key or key=kind for each item: %w", err)
		}
		if slices.ContainsFunc(all, func(other Generated) bool { return other.Key == key }) {
			return nil, fmt.Errorf("has the key %q twice; remove one", key)
		}
		g := Generated{Key: strings.Clone(key), Encoding: Alnum, Length: defaultLength}
		if hasKind && !g.setKind(strings.ToLower(kind)) {
			return nil, fmt.Errorf("has no known kind for the key %q; write alnum:N, hex:N or base64:N with N from %d to %d, or uuid", key, minLength, maxLength)
		}
		all = append(all, g)
	}
	return all, nil
}

func (g *Generated) setKind(kind string) (isValid bool) {
	name, length, hasLength := strings.Cut(kind, ":")
	g.Encoding = Encoding(strings.Clone(name))
	if hasLength {
		g.Length, _ = strconv.Atoi(length) // Zero is out of bounds.
	}
	return g.Encoding == UUID && !hasLength || slices.Contains([]Encoding{Alnum, Hex, Base64}, g.Encoding) && minLength <= g.Length && g.Length <= maxLength
}

// GeneratedKeys returns the keys of generate that are known to have had a value.
func GeneratedKeys(content object.Content) []string {
	return match.Items(content.Annotations[generatedKeysMark])
}

// LastGeneration returns the generation that the Secret's values were made for. The history's counts if the Secret has lost its marks. It is empty if neither is known.
func LastGeneration(content object.Content, ofHistory string) string {
	return cmp.Or(content.Annotations[generationMark], ofHistory)
}

// AsksForNewValues reports whether generation has changed since the last one. Taking the annotation away is no change.
func (p Parts) AsksForNewValues(last string) bool {
	return last != "" && p.generation != "" && p.generation != last
}

// Generation returns what to record in place of the last one.
func (p Parts) Generation(last string) string {
	return cmp.Or(p.generation, last, "none")
}

// MarkGenerated records on editable content the generation, and the keys that have had a value.
func MarkGenerated(content object.Content, generation string, keys []string) {
	content.Annotations[generatedKeysMark] = strings.Join(slices.Sorted(slices.Values(keys)), ",")
	content.Annotations[generationMark] = generation
}
