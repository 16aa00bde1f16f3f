package dialect

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	reflectorPrefix = "reflector.v1.k8s.emberstack.com/"

	reflectorAllowed           = reflectorPrefix + "reflection-allowed"
	reflectorAllowedNamespaces = reflectorPrefix + "reflection-allowed-namespaces"
	reflectorAuto              = reflectorPrefix + "reflection-auto-enabled"
	reflectorAutoNamespaces    = reflectorPrefix + "reflection-auto-namespaces"
	reflectorReflects          = reflectorPrefix + "reflects"
	reflectorAutoReflects      = reflectorPrefix + "auto-reflects"
)

func readReflector(r *reader) {
	if source, ok := read(r, Pulling, reflectorReflects, parsePath(r.self.Kind, "")); ok {
		if pushed, _ := parseBool(r.meta.Annotations[reflectorAutoReflects]); pushed {
			r.addPredecessor(Predecessor{Source: source})
		} else {
			r.addPull(Pull{Source: source,
				Consent: fmt.Sprintf("%s=true and %s=%s", reflectorAllowed, reflectorAllowedNamespaces, r.self.Namespace)})
		}
	}

	// reflection-allowed and its namespaces govern pushes too, so a mistake in them must freeze those.
	scope := Consenting
	auto, _ := read(r, Pushing, reflectorAuto, parseBool)
	if auto {
		scope = Pushing
	}
	if on, _ := read(r, scope, reflectorAllowed, parseBool); !on {
		return
	}
	allowed := readReflectorSelection(r, scope, reflectorAllowedNamespaces)
	r.addConsent(consent{allows: func(target object.Ref, namespaceLabels labels.Set) bool {
		return allowed.has(target.Namespace, namespaceLabels)
	}})
	switch {
	case auto && r.has(reflectorReflects):
		r.addUnsupported(reflectorAuto+" beside reflects", "reflector ignores it too; use "+replicateToKey)
	case auto:
		r.addPush(Push{where: []selection{allowed, readReflectorSelection(r, Pushing, reflectorAutoNamespaces)}})
	}
}

// readReflectorSelection reads a list and its selector. With neither it selects
// every namespace, and with an invalid one none.
func readReflectorSelection(r *reader, scope Scope, listKey string) selection {
	selectorKey := listKey + "-selector"
	hasList, hasSelector := !blank(r.meta.Annotations[listKey]), !blank(r.meta.Annotations[selectorKey])
	if !hasList && !hasSelector {
		return selection{names: match.All()}
	}
	var s selection
	listValid, selectorValid := true, true
	if hasList {
		s.names, listValid = read(r, scope, listKey, parseRegexps(match.Lookahead))
	}
	if hasSelector {
		s.selector, selectorValid = read(r, scope, selectorKey, nonEmpty(parseSelector))
	}
	if !listValid || !selectorValid {
		return selection{}
	}
	return s
}
