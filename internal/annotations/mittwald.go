package annotations

import "github.com/keyferry/keyferry/internal/match"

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
	mittwaldTime              = mittwaldPrefix + "replicated-at"
)

var mittwaldMarks = []string{mittwaldKeys, mittwaldVersion, mittwaldTime}

var mittwaldRuleKeys = map[string]usage{
	mittwaldTo:                {Pushing, onSources},
	mittwaldToMatching:        {Pushing, onSources},
	mittwaldStripLabels:       {Pushing, onSources},
	mittwaldFrom:              {Pulling, onSources},
	mittwaldAllowed:           {Consenting, onSources},
	mittwaldAllowedNamespaces: {Consenting, onSources},
}

func readMittwald(r *reader) {
	readMittwaldConsent(r)
	pushes := r.has(mittwaldTo, mittwaldToMatching)
	switch {
	case r.has(mittwaldFrom):
		// The pull turns the push off, so a mistake in it must not delete the copies.
		activity := Pulling
		if pushes {
			activity |= Pushing
		}
		if source, ok := read(r, activity, mittwaldFrom, parsePath(r.self.Kind, "")); ok {
			r.addPull(Pull{Source: source, Merge: true})
		}
		if pushes {
			r.addUnsupportedUse(mittwaldTo, mittwaldTo+" beside replicate-from", "mittwald ignores it too; use "+replicateToKey)
		}
	case pushes:
		readMittwaldPush(r)
	}
	if r.has(mittwaldKeys, mittwaldVersion) {
		r.addPredecessor(Predecessor{keysMark: mittwaldKeys, copiedLabels: true, marks: mittwaldMarks, marksSourcesToo: true})
	}
}

func readMittwaldPush(r *reader) {
	where := selection{selectorKey: mittwaldToMatching}
	where.selector, _ = read(r, Pushing, mittwaldToMatching, parseSelector)
	if !r.has(mittwaldToMatching) || match.HasItems(r.meta.Annotations[mittwaldTo]) {
		where.list, _ = readRegexpList(r, Pushing, mittwaldTo, match.LeadingStar)
	}
	// As in the tool itself, any value of strip-labels strips, even "false".
	r.addPush(Push{Merge: true, Audience: Audience{where: []selection{where}}, copiesAllLabels: !r.has(mittwaldStripLabels)})
	if r.has(mittwaldKeepOwners) {
		r.addUnsupported(mittwaldKeepOwners, "keyferry deletes a copy when its source is deleted")
	}
}

func readMittwaldConsent(r *reader) {
	allowed, _ := read(r, Consenting, mittwaldAllowed, parseGoBool)
	if !allowed {
		r.addIneffective(mittwaldAllowedNamespaces, `unless replication-allowed is "true"`)
		return
	}
	if !match.HasItems(r.meta.Annotations[mittwaldAllowedNamespaces]) {
		r.addIneffective(mittwaldAllowed, "unless replication-allowed-namespaces lists a namespace")
		return
	}
	if list, ok := readRegexpList(r, Consenting, mittwaldAllowedNamespaces, match.LeadingStar); ok {
		r.addConsent(Permit{Audience: Audience{where: []selection{{list: list}}}})
	}
}
