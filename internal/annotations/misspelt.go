package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// A misspelt annotation must not count as absent, because that would publish or delete data.

const (
	// nearMissEdits is how far a key may be from a known one and still be taken for it.
	nearMissEdits = 2
	// maxReportedKeys bounds the work, and the message, per dialect for an object that is full of them.
	maxReportedKeys = 3
	// prefixWithoutDomain is three edits from keyferry.io/, and so needs a rule of its own.
	prefixWithoutDomain = "keyferry/"
)

// knownKey is an annotation that users write in some dialect.
type knownKey struct {
	key, lowerCase string
	dialect        Dialect
	usage
}

var knownKeys = listKnownKeys()

func listKnownKeys() []knownKey {
	var known []knownKey
	for _, d := range dialects {
		for _, key := range slices.Sorted(maps.Keys(d.keys)) {
			known = append(known, knownKey{key: key, lowerCase: strings.ToLower(key), dialect: d.name, usage: d.keys[key]})
		}
	}
	return known
}

// misspeltIn returns the dialect in which the key is wrong on that kind of object, or "".
// Every annotation in the cluster passes through it.
func misspeltIn(key string, kind object.Kind) Dialect {
	if strings.HasPrefix(key, markPrefix) {
		return ""
	}
	lowerCase := strings.ToLower(key)
	if strings.HasPrefix(lowerCase, nativePrefix) {
		if slices.Contains(nativeKeys[key].kinds, kind) {
			return ""
		}
		return native
	}
	if name, lacksDomain := strings.CutPrefix(lowerCase, prefixWithoutDomain); lacksDomain && isNearNativeKey(nativePrefix+name) {
		return native
	}
	if isMisspeltCrossplaneConsent(key) && slices.Contains(onSources, kind) {
		return crossplane
	}
	var dialect Dialect
	for i := range knownKeys {
		switch known := &knownKeys[i]; {
		case known.key == key:
			return ""
		case dialect == "" && match.WithinEdits(lowerCase, known.lowerCase, nearMissEdits) && slices.Contains(known.kinds, kind):
			dialect = known.dialect
		}
	}
	return dialect
}

func isNearNativeKey(key string) bool {
	return slices.ContainsFunc(knownKeys, func(known knownKey) bool {
		return known.dialect == native && match.WithinEdits(key, known.key, nearMissEdits)
	})
}

// annotationMeantBy returns the annotation of that kind of object which a label's key spells, with either prefix, or "".
func annotationMeantBy(label string, kind object.Kind) string {
	if name, lacksDomain := strings.CutPrefix(label, prefixWithoutDomain); lacksDomain {
		label = nativePrefix + name
	}
	if !slices.Contains(nativeKeys[label].kinds, kind) {
		return ""
	}
	return label
}

// checkLabels records a problem for each annotation that is written as a label. A label that only repeats the annotation does no harm.
func (r *reader) checkLabels() {
	var misplaced []string
	for label, value := range r.meta.Labels {
		if key := annotationMeantBy(label, r.self.Kind); key != "" && (!r.has(key) || r.meta.Annotations[key] != value) {
			misplaced = append(misplaced, label)
		}
	}
	slices.Sort(misplaced)
	for _, label := range misplaced[:min(len(misplaced), maxReportedKeys)] {
		key := annotationMeantBy(label, r.self.Kind)
		found := &Problem{Label: label, Text: fmt.Sprintf("%s is written as a label; make it the annotation %s", label, key)}
		r.messages.problems = append(r.messages.problems, unknownKeyProblem(found, native, nativeKeys[key].activity, r.self.Kind))
	}
}

// checkKeys records a problem for the annotations that are misspelt, written as labels, or that do not belong on this kind of object.
func (r *reader) checkKeys() {
	r.checkLabels()
	misspelt := map[Dialect][]string{}
	var unknown []string
	for key := range r.meta.Annotations {
		if dialect := misspeltIn(key, r.self.Kind); dialect != "" {
			misspelt[dialect] = append(misspelt[dialect], key)
		} else if isUnknownToItsDialect(key) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	for _, key := range unknown[:min(len(unknown), maxReportedKeys)] {
		r.messages.unsupported = append(r.messages.unsupported, Remark{Key: key, Text: fmt.Sprintf("%q is no annotation that keyferry knows, and has no effect; correct it, or remove it", key)})
	}
	for _, dialect := range slices.Sorted(maps.Keys(misspelt)) {
		keys := slices.Sorted(slices.Values(misspelt[dialect]))
		for _, key := range keys[:min(len(keys), maxReportedKeys)] {
			r.messages.problems = append(r.messages.problems, misspeltKeyProblem(key, dialect, r.self.Kind))
		}
	}
}

func misspeltKeyProblem(key string, dialect Dialect, kind object.Kind) problem {
	meant := nearestKey(key, dialect)
	var text string
	switch {
	case key == meant.key:
		text = fmt.Sprintf("%s belongs on a %s, not on %s; %s", key, describeKinds(meant.kinds), kind.WithArticle(), remedyForMisplaced(key, kind))
	case isClose(strings.ToLower(key), strings.ToLower(meant.key)):
		text = fmt.Sprintf("%q is not a known annotation; did you mean %s?", key, meant.key)
	default:
		text = fmt.Sprintf("%q is not a known annotation; correct it, or remove it", key)
		meant.activity |= Pushing
	}
	return unknownKeyProblem(&Problem{Key: key, Text: text}, dialect, meant.activity, kind)
}

// unknownKeyProblem takes the activity of the key that was probably meant.
func unknownKeyProblem(found *Problem, dialect Dialect, activity Activity, kind object.Kind) problem {
	// These queues may be off, or may not look at this kind of object, so the replication queue reports this too.
	if activity&(Serving|Attaching|Restarting|Issuing) != 0 || activity == Granting && kind != object.Namespace {
		activity |= Pushing
	}
	return problem{Problem: found, dialect: dialect, activity: activity, unknownKey: true}
}

// isClose allows an edit for every third letter of the known name, or a longer or shorter form of it.
func isClose(key, known string) bool {
	_, name, _ := strings.Cut(key, "/")
	_, knownName, _ := strings.Cut(known, "/")
	const shortestStem = 4
	isOtherForm := len(name) >= shortestStem && (strings.HasPrefix(name, knownName) || strings.HasPrefix(knownName, name))
	return isOtherForm || match.WithinEdits(key, known, max(nearMissEdits, len(knownName)/3))
}

// describeKinds names the usual places of an annotation.
func describeKinds(kinds []object.Kind) string {
	// The other kinds that take a CA bundle have long names, and are seldom meant.
	if kinds[0] == object.ConfigMap {
		kinds = kinds[:2]
	}
	text := string(kinds[0])
	for i, kind := range kinds[1:] {
		if i < len(kinds)-2 {
			text += ", " + string(kind)
		} else {
			text += " or " + string(kind)
		}
	}
	return text
}

func remedyForMisplaced(key string, kind object.Kind) string {
	switch {
	case key == allowPullKey && kind == object.Namespace:
		return "to consent for the sources in a namespace, use " + grantPullKey
	case key == allowInjectKey && kind == object.Namespace:
		return "to consent for the sources in a namespace, use " + grantInjectKey
	}
	return "remove it"
}

func nearestKey(key string, dialect Dialect) knownKey {
	if isMisspeltCrossplaneConsent(key) {
		_, suffix, _ := strings.Cut(key, "/")
		return knownKey{key: crossplaneToPrefix + suffix, usage: usage{Consenting, onSources}}
	}
	// lint asks about every annotation, and nearly all are spelt right.
	if i := slices.IndexFunc(knownKeys, func(known knownKey) bool { return known.key == key && known.dialect == dialect }); i >= 0 {
		return knownKeys[i]
	}
	lowerCase := strings.ToLower(key)
	candidates := slices.DeleteFunc(slices.Clone(knownKeys), func(known knownKey) bool { return known.dialect != dialect })
	editsTo := func(known knownKey) int {
		return match.Edits(lowerCase, known.lowerCase, max(len(key), len(known.key)))
	}
	return slices.MinFunc(candidates, func(a, b knownKey) int { return editsTo(a) - editsTo(b) })
}
