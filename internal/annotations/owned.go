package annotations

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// Owns reports whether the Secret has the name of one of keyferry's own, or is a CA that keyferry created.
func (p Parser) Owns(secret *corev1.Secret) bool {
	return IsOwnCA(secret.Annotations) || slices.Contains(p.Owned, object.Ref{Kind: object.Secret, Namespace: secret.Namespace, Name: secret.Name})
}

// IsOwnCA reports whether a Secret has the mark of a CA that keyferry created.
func IsOwnCA(annotations map[string]string) bool {
	_, isMarked := annotations[caMark]
	return isMarked
}

// MarkOwnCA sets that mark on editable content.
func MarkOwnCA(content object.Content) {
	content.Annotations[caMark] = manager
}

// asOwned returns rules that ask for nothing and allow nothing. Annotations that say otherwise are invalid, which freezes any copy.
func (r *Rules) asOwned() *Rules {
	owned := &Rules{declarations: declarations{IsOwned: true}, diagnostics: Diagnostics{enabled: r.diagnostics.enabled}}
	if r.HasRules() || r.KongCA || len(r.KongSNIs) > 0 || r.diagnostics.Err(AnyActivity) != nil {
		const text = "the Secret holds keyferry's own key, that of the service CA, or a history, so nothing is taken from it or put into it; remove the annotations that ask for that"
		owned.diagnostics.problems = []problem{{Problem: &Problem{Text: text}, dialect: native, activity: Pushing}}
	}
	return owned
}
