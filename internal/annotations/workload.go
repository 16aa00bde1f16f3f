package annotations

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Following is how much of a Secret or ConfigMap makes a workload restart.
type Following uint8

// The ways of following.
const (
	NotFollowed Following = iota
	// UsedKeys is the keys that the pods use.
	UsedKeys
	// EveryKey is for an object that is named, whether or not the pods use it.
	EveryKey
)

// WorkloadRules is what keyferry acts on for a workload.
type WorkloadRules struct {
	Marks WorkloadMarks
	Diagnostics

	// names is nil without keyferry's own annotation. With it, Reloader's have no effect.
	names *match.List
	// isNarrowed says that names is a list, and not "true" or "false".
	isNarrowed bool
	reloader   map[object.Kind]reloaderRules
}

// ParseWorkload reads the rules of a workload. It returns nil for one that keyferry has nothing to do with.
func (s Dialects) ParseWorkload(kind object.Kind, meta, template *metav1.ObjectMeta) *WorkloadRules {
	_, isMisplaced := template.Annotations[restartOnChangeKey]
	if !usesAnyDialect(kind, meta) && !isMisplaced && !hasReloaderRules(meta) && !hasReloaderRules(template) {
		return nil
	}
	r := newReader(kind, meta)
	r.checkKeys()
	rules := &WorkloadRules{Marks: readWorkloadMarks(meta.Annotations)}
	switch {
	case r.has(restartOnChangeKey):
		names, _ := read(r, Restarting, restartOnChangeKey, nonEmpty(parseRestartOnChange))
		_, err := parseBool(meta.Annotations[restartOnChangeKey])
		rules.names, rules.isNarrowed = &names, err != nil
	case isMisplaced:
		r.record(Restarting, &Problem{Key: restartOnChangeKey, Text: fmt.Sprintf("%s is on the pod template; move it to the %s's own metadata", restartOnChangeKey, kind)})
	default:
		r.dialect = reloader
		if byKind := readReloader(r, template); s.Has(reloader) {
			rules.reloader = byKind
		}
	}
	rules.Diagnostics = Diagnostics{messages: r.messages, enabled: s}
	return rules
}

func parseRestartOnChange(text string) (match.List, error) {
	switch isOn, err := parseBool(text); {
	case isOn:
		return match.All(), nil
	case err == nil:
		return match.List{}, nil
	}
	list, err := match.Objects.Globs(text)
	if err != nil {
		return list, fmt.Errorf(`must be "true", "false" or a list of names: %w`, err)
	}
	return list.OrAll(), nil
}

// IsOn reports whether the workload asks to be restarted.
func (r *WorkloadRules) IsOn() bool {
	if r.names != nil {
		return r.names.HasInclusions()
	}
	return r.reloader[object.Secret].isOn() || r.reloader[object.ConfigMap].isOn()
}

// Asks reports whether the workload asks to be restarted, or seems to by an invalid annotation.
func (r *WorkloadRules) Asks() bool {
	return r.IsOn() || r.Err(Restarting) != nil
}

// IsNarrowed reports whether keyferry's own annotation lists the objects to follow.
func (r *WorkloadRules) IsNarrowed() bool {
	return r.isNarrowed
}

// Follows says how the workload follows an object of its namespace. The object's own rules are nil if it does not exist.
func (r *WorkloadRules) Follows(ref object.Ref, isUsed bool, rules *Rules) Following {
	switch {
	case r.names == nil:
		return r.reloader[ref.Kind].follows(ref.Name, isUsed, rules)
	case isUsed && r.names.Matches(ref.Name):
		return UsedKeys
	}
	return NotFollowed
}

// Named returns the objects of the namespace that the workload follows even if its pods do not use them, and whether patterns may add others.
func (r *WorkloadRules) Named(namespace string) (refs []object.Ref, hasPatterns bool) {
	for kind, rules := range r.reloader {
		names, complete := rules.named.Literals()
		for name := range names.All() {
			refs = append(refs, object.Ref{Kind: kind, Namespace: namespace, Name: name})
		}
		hasPatterns = hasPatterns || !complete
	}
	return refs, hasPatterns
}
