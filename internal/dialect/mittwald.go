package dialect

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	mittwaldPrefix = "replicator.v1.mittwald.de/"

	mittwaldTo                = mittwaldPrefix + "replicate-to"
	mittwaldToMatching        = mittwaldPrefix + "replicate-to-matching"
	mittwaldFrom              = mittwaldPrefix + "replicate-from"
	mittwaldAllowed           = mittwaldPrefix + "replication-allowed"
	mittwaldAllowedNamespaces = mittwaldPrefix + "replication-allowed-namespaces"
	mittwaldStripLabels       = mittwaldPrefix + "strip-labels"
	mittwaldKeepOwners        = mittwaldPrefix + "keep-owner-references"
	mittwaldKeys              = mittwaldPrefix + "replicated-keys"
	mittwaldVersion           = mittwaldPrefix + "replicated-from-version"
)

func readMittwald(r *reader) {
	readMittwaldConsent(r)
	pushes := r.has(mittwaldTo, mittwaldToMatching)
	switch {
	case r.has(mittwaldFrom):
		if source, ok := read(r, Pulling, mittwaldFrom, parsePath(r.self.Kind, "")); ok {
			r.addPull(Pull{Source: source, Merge: true,
				Consent: fmt.Sprintf("%s=true and %s=%s", mittwaldAllowed, mittwaldAllowedNamespaces, r.self.Namespace)})
		}
		if pushes {
			r.addUnsupported(mittwaldTo+" beside replicate-from", "mittwald ignores it too; use "+replicateToKey)
		}
	case pushes:
		readMittwaldPush(r)
	}
	if r.has(mittwaldKeys, mittwaldVersion) {
		r.addPredecessor(Predecessor{Keys: match.Items(r.meta.Annotations[mittwaldKeys]), copiedLabels: true, marksSourcesToo: true})
	}
}

func readMittwaldPush(r *reader) {
	var where selection
	where.selector, _ = read(r, Pushing, mittwaldToMatching, parseSelector)
	if !r.has(mittwaldToMatching) || len(match.Items(r.meta.Annotations[mittwaldTo])) > 0 {
		where.names, _ = read(r, Pushing, mittwaldTo, parseRegexps(match.LeadingStar))
	}
	push := Push{Merge: true, where: []selection{where}}
	// As in the tool itself, any value strips, even "false".
	if !r.has(mittwaldStripLabels) {
		push.labels = []match.List{match.All()}
	}
	r.addPush(push)
	if r.has(mittwaldKeepOwners) {
		r.addUnsupported(mittwaldKeepOwners, "keyferry deletes a copy when its source is deleted")
	}
}

func readMittwaldConsent(r *reader) {
	allowed, _ := read(r, Consenting, mittwaldAllowed, parseGoBool)
	if !allowed || len(match.Items(r.meta.Annotations[mittwaldAllowedNamespaces])) == 0 {
		return
	}
	if namespaces, ok := read(r, Consenting, mittwaldAllowedNamespaces, parseRegexps(match.LeadingStar)); ok {
		r.addConsent(consent{allows: func(target object.Ref, _ labels.Set) bool { return namespaces.Matches(target.Namespace) }})
	}
}
