package annotations

import (
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
)

const (
	reflectorPrefix = "reflector.v1.k8s.emberstack.com/"

	reflectorAllowed           = reflectorPrefix + "reflection-allowed"
	reflectorAllowedNamespaces = reflectorPrefix + "reflection-allowed-namespaces"
	reflectorAuto              = reflectorPrefix + "reflection-auto-enabled"
	reflectorAutoNamespaces    = reflectorPrefix + "reflection-auto-namespaces"
	reflectorReflects          = reflectorPrefix + "reflects"
	reflectorAutoReflects      = reflectorPrefix + "auto-reflects"
	reflectorTime              = reflectorPrefix + "reflected-at"

	// selectorSuffix turns the key of a list into that of its selector.
	selectorSuffix = "-selector"
)

var reflectorMarks = []string{reflectorReflects, reflectorAutoReflects, reflectorPrefix + "reflected-version", reflectorTime}

var reflectorKeys = map[string]usage{
	reflectorAllowed:                            {Consenting, onSources},
	reflectorAllowedNamespaces:                  {Consenting, onSources},
	reflectorAllowedNamespaces + selectorSuffix: {Consenting, onSources},
	reflectorAuto:                               {Pushing, onSources},
	reflectorAutoNamespaces:                     {Pushing, onSources},
	reflectorAutoNamespaces + selectorSuffix:    {Pushing, onSources},
	reflectorReflects:                           {Pulling, onSources},
}

func readReflector(r *reader) {
	// While pushing is on, the consent limits it and a pull turns it off. So a mistake in either must freeze the copies.
	var alsoFreezes Activity
	auto, _ := read(r, Pushing, reflectorAuto, parseBool)
	if auto {
		alsoFreezes = Pushing
	} else {
		r.addIneffectiveSelection(reflectorAutoNamespaces, `unless reflection-auto-enabled is "true"`)
	}
	readReflectorPull(r, Pulling|alsoFreezes)

	if on, _ := read(r, Consenting|alsoFreezes, reflectorAllowed, parseBool); !on {
		const unlessAllowed = `unless reflection-allowed is "true"`
		r.addIneffectiveSelection(reflectorAllowedNamespaces, unlessAllowed)
		if auto {
			r.addIneffective(reflectorAuto, unlessAllowed)
		}
		return
	}
	allowed := readReflectorSelection(r, Consenting|alsoFreezes, reflectorAllowedNamespaces)
	r.addConsent(Permit{Audience: Audience{where: []selection{allowed}}})
	switch {
	case auto && r.has(reflectorReflects):
		r.addUnsupportedUse(reflectorAuto, reflectorAuto+" beside reflects", "reflector ignores it too; use "+replicateToKey)
	case auto:
		r.addPush(Push{Audience: Audience{where: []selection{allowed, readReflectorSelection(r, Pushing, reflectorAutoNamespaces)}}})
	}
}

func readReflectorPull(r *reader, activity Activity) {
	source, ok := read(r, activity, reflectorReflects, parsePath(r.self.Kind, ""))
	if !ok {
		return
	}
	if pushed, _ := parseBool(r.meta.Annotations[reflectorAutoReflects]); pushed {
		r.addPredecessor(Predecessor{Source: source, marks: reflectorMarks})
		return
	}
	r.addPull(Pull{Source: source})
}

func (r *reader) addIneffectiveSelection(listKey, condition string) {
	for _, key := range []string{listKey, listKey + selectorSuffix} {
		if !blank(r.meta.Annotations[key]) {
			r.addIneffective(key, condition)
		}
	}
}

// readReflectorSelection reads a list and its selector. With neither it selects
// every namespace, and with an invalid one none.
func readReflectorSelection(r *reader, activity Activity, listKey string) selection {
	selectorKey := listKey + selectorSuffix
	hasList, hasSelector := !blank(r.meta.Annotations[listKey]), !blank(r.meta.Annotations[selectorKey])
	if !hasList && !hasSelector {
		return everyNamespace()
	}
	s := selection{selectorKey: selectorKey}
	listValid, selectorValid := true, true
	if hasList {
		s.list, listValid = readRegexpList(r, activity, listKey, match.Lookahead)
	}
	if hasSelector {
		s.selector, selectorValid = read(r, activity, selectorKey, nonEmpty(parseReflectorSelector))
	}
	if !listValid || !selectorValid {
		return selection{}
	}
	return s
}

// unknownToReflector is an empty set or a comparison. Kubernetes reads both, but reflector then selects no namespace.
var unknownToReflector = regexp.MustCompile(`\([\s,]*\)|[<>]`)

func parseReflectorSelector(text string) (labels.Selector, error) {
	if selector, err := parseSelector(text); err != nil || !unknownToReflector.MatchString(text) {
		return selector, err
	}
	return nil, errors.New(`has an empty set "()" or a comparison, which reflector does not accept; list the values`)
}
