package annotations

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keyferry/keyferry/internal/object"
)

const historyPrefix = "keyferry-history."

// HistoryRef names the history of a source, such as keyferry-history.secret.db. A name that would be too long ends in a hash of the source's.
func HistoryRef(source object.Ref) object.Ref {
	name := historyPrefix + strings.ToLower(string(source.Kind)) + "." + source.Name
	if len(name) > validation.DNS1123SubdomainMaxLength {
		hash := sha256.Sum256([]byte(source.Name))
		name = fmt.Sprintf("%s-%x", strings.TrimRight(name[:200], ".-"), hash[:16])
	}
	return object.Ref{Kind: object.Secret, Namespace: source.Namespace, Name: name}
}

// IsReserved reports whether the name is kept for one of keyferry's own Secrets, so that no copy may have it.
func (p Parser) IsReserved(ref object.Ref) bool {
	return slices.Contains(p.Owned, ref) || ref.Kind == object.Secret && strings.HasPrefix(ref.Name, historyPrefix)
}

// MarkHistory says on editable content whose history it is.
func MarkHistory(content object.Content, source object.Ref) {
	content.Labels[managedByLabel] = manager
	content.Annotations[historyOfMark] = strings.ToLower(string(source.Kind)) + ":" + source.Name
	// After a downgrade, the history is a Secret like any other, and a grant such as "*=team-a" would cover it.
	content.Annotations[keysKey] = "!*"
}

// asHistory returns the rules of a Secret of that type. A copy is nobody's history, or a push could choose a source's stable value.
func (r *Rules) asHistory(meta *metav1.ObjectMeta) *Rules {
	owned := r.asOwned()
	kind, name, err := cutKind(meta.Annotations[historyOfMark], "name")
	source := object.Ref{Kind: kind, Namespace: meta.Namespace, Name: name}
	if err == nil && !r.IsCopy() && HistoryRef(source).Name == meta.Name {
		owned.HistoryOf = &source
	}
	return owned
}
