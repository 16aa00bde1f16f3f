package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	crossplaneNamespaceKey = "from.propagate.crossplane.io/namespace"
	crossplaneNameKey      = "from.propagate.crossplane.io/name"
	crossplaneUIDKey       = "from.propagate.crossplane.io/uid"
	crossplaneToPrefix     = "to.propagate.crossplane.io/"
	oldCrossplanePrefix    = "crossplane.io/propagate-"
)

var crossplaneKeys = map[string]usage{
	crossplaneNamespaceKey: {Pulling, onSources},
	crossplaneNameKey:      {Pulling, onSources},
}

// isMisspeltCrossplaneConsent looks at the prefix alone, because the name after it is free.
func isMisspeltCrossplaneConsent(key string) bool {
	prefix := key[:strings.Index(key, "/")+1]
	return prefix != crossplaneToPrefix && match.WithinEdits(strings.ToLower(prefix), crossplaneToPrefix, nearMissEdits)
}

func readCrossplane(r *reader) {
	namespace, hasNamespace := read(r, Pulling, crossplaneNamespaceKey, parseName(match.Namespaces))
	name, hasName := read(r, Pulling, crossplaneNameKey, parseName(match.Objects))
	switch {
	case hasNamespace && hasName:
		r.addPull(Pull{Source: object.Ref{Kind: r.self.Kind, Namespace: namespace, Name: name}})
	case r.has(crossplaneNamespaceKey) != r.has(crossplaneNameKey):
		r.addProblem(Pulling, crossplaneNamespaceKey, fmt.Errorf("and %s go together; add the missing one", crossplaneNameKey))
	}

	targets, invalid := []string{}, 0
	for _, key := range slices.Sorted(maps.Keys(r.meta.Annotations)) {
		if !strings.HasPrefix(key, crossplaneToPrefix) || invalid == maxReportedKeys {
			continue
		}
		if target, ok := read(r, Consenting, key, parsePath(r.self.Kind, "")); ok {
			targets = append(targets, pathOf(target))
		} else {
			invalid++
		}
	}
	if len(targets) > 0 {
		r.addConsent(Permit{Audience: listedIn(crossplaneToPrefix+"*", match.Of(targets...))})
	}

	if r.has(oldCrossplanePrefix+"from-name", oldCrossplanePrefix+"to-name") {
		r.addUnsupportedUse("", oldCrossplanePrefix+"*", "use "+pullFromKey+" and "+allowPullKey)
	}
}
