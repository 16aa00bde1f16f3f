package annotations

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	reloaderDomain = "reloader.stakater.com/"

	reloaderAuto     = reloaderDomain + "auto"
	reloaderSearch   = reloaderDomain + "search"
	reloaderPause    = "deployment." + reloaderDomain + "pause-period"
	reloaderPausedAt = "deployment." + reloaderDomain + "paused-at"

	// These two are on a Secret or ConfigMap.
	reloaderMatch  = reloaderDomain + "match"
	reloaderIgnore = reloaderDomain + "ignore"
)

// reloaderKindKeys are the annotations for one kind of object.
type reloaderKindKeys struct {
	auto, named, excluded string
}

func reloaderKeysFor(kind object.Kind) reloaderKindKeys {
	prefix := strings.ToLower(string(kind))
	return reloaderKindKeys{
		auto:     prefix + "." + reloaderDomain + "auto",
		named:    prefix + "." + reloaderDomain + "reload",
		excluded: prefix + "s.exclude." + reloaderDomain + "reload",
	}
}

var reloaderKeys = listReloaderKeys()

func listReloaderKeys() map[string]usage {
	onWorkload := usage{Restarting, onWorkloads}
	keys := map[string]usage{reloaderAuto: onWorkload, reloaderSearch: onWorkload}
	for _, kind := range onSources {
		forKind := reloaderKeysFor(kind)
		keys[forKind.auto], keys[forKind.named], keys[forKind.excluded] = onWorkload, onWorkload, onWorkload
	}
	return keys
}

// PausedByReloader says what to do about such a Deployment.
const PausedByReloader = "Reloader paused it, and only Reloader would have resumed it; run kubectl rollout resume, and remove the annotation " + reloaderPausedAt

// IsPausedByReloader reports whether a paused Deployment has Reloader's mark for that.
func IsPausedByReloader(meta *metav1.ObjectMeta) bool {
	return meta.Annotations[reloaderPausedAt] != ""
}

// readUnlessBlank takes an empty value for none, as Reloader does. Charts render those for a value that is not set.
func readUnlessBlank[T any](r *reader, key string, parse func(string) (T, error)) (value T) {
	if match.HasItems(r.meta.Annotations[key]) {
		value, _ = read(r, Restarting, key, parse)
	}
	return value
}

func hasReloaderRules(meta *metav1.ObjectMeta) bool {
	for key := range meta.Annotations {
		if _, isRule := reloaderKeys[key]; isRule {
			return true
		}
	}
	return false
}

// reloaderRules is what a workload says about one kind of object.
type reloaderRules struct {
	auto, search    bool
	named, excluded match.List
}

func readReloader(r *reader, template *metav1.ObjectMeta) map[object.Kind]reloaderRules {
	if r.has(reloaderPause) {
		r.addUnsupported(reloaderPause, "--restart-delay gathers changes, and keyferry never pauses a Deployment")
	}
	own, byKind := r.meta, map[object.Kind]reloaderRules{}
	for _, kind := range onSources {
		keys := reloaderKeysFor(kind)
		var rules reloaderRules
		rules.excluded = readUnlessBlank(r, keys.excluded, match.Objects.PlainGlobs)
		// As in Reloader, the pod template counts if the workload itself says nothing.
		if !r.has(reloaderAuto, reloaderSearch, keys.auto, keys.named) {
			r.meta = template
		}
		forAll := readUnlessBlank(r, reloaderAuto, parseGoBool)
		forKind := readUnlessBlank(r, keys.auto, parseGoBool)
		rules.auto = forAll || forKind
		rules.search = readUnlessBlank(r, reloaderSearch, parseBool)
		rules.named = readUnlessBlank(r, keys.named, func(text string) (match.List, error) { return match.Objects.Regexps(text, match.Lookahead) })
		if _, err := parseBool(r.meta.Annotations[keys.named]); err == nil {
			r.addRemark(keys.named, fmt.Sprintf("%s is a list of names, and so follows only a %s named %q; to follow all that the pods use, write %s",
				keys.named, kind, strings.TrimSpace(r.meta.Annotations[keys.named]), keys.auto))
		}
		r.meta = own
		if rules.isOn() {
			r.addUse()
		}
		byKind[kind] = rules
	}
	// The annotations for both kinds were read twice.
	slices.SortFunc(r.messages.problems, func(a, b problem) int { return cmp.Compare(a.Text, b.Text) })
	r.messages.problems = slices.Compact(r.messages.problems)
	return byKind
}

func (r reloaderRules) isOn() bool {
	return r.auto || r.search || r.named.HasInclusions()
}

// follows takes an object that does not exist for a match, so that one that is deleted and created again is not forgotten.
func (r reloaderRules) follows(name string, isUsed bool, rules *Rules) Following {
	switch {
	case rules != nil && rules.Reloader.Ignore, r.excluded.Matches(name):
		return NotFollowed
	case r.named.Matches(name):
		return EveryKey
	case isUsed && (r.auto || r.search && (rules == nil || rules.Reloader.Match)):
		return UsedKeys
	}
	return NotFollowed
}

// ReloaderSource is what a Secret or ConfigMap says to Reloader.
type ReloaderSource struct {
	Match, Ignore bool
}

// HasReloader reports whether Reloader's dialect is enabled.
func (s Dialects) HasReloader() bool {
	return s.Has(reloader)
}

func (s Dialects) needsReloaderRules(meta *metav1.ObjectMeta) bool {
	return s.HasReloader() && (meta.Annotations[reloaderMatch]+meta.Annotations[reloaderIgnore] != "" || hasReloaderRules(meta))
}

// readReloaderSource finds nothing invalid, because that would freeze the object's copies.
func readReloaderSource(r *reader) {
	if hasReloaderRules(r.meta) {
		r.addRemark("", "Reloader's auto, search and reload annotations have no effect on a "+string(r.self.Kind)+"; move them to the workloads that use it")
	}
	r.declared.Reloader.Match, _ = parseBool(r.meta.Annotations[reloaderMatch])
	r.declared.Reloader.Ignore, _ = parseBool(r.meta.Annotations[reloaderIgnore])
}
