package annotations

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// MaxPullSecrets bounds the entries of one ServiceAccount that keyferry holds in memory.
const MaxPullSecrets = 250

// AccountRules is what keyferry acts on for a ServiceAccount.
type AccountRules struct {
	// WantsPullSecrets is nil unless the account opts in or out.
	WantsPullSecrets *bool
	// Attached is the mark: the entries of imagePullSecrets that keyferry added, in order.
	Attached []string
	Diagnostics
}

// ParseAccount reads the rules of a ServiceAccount. It returns nil for one that has no annotation of keyferry's.
func ParseAccount(meta *metav1.ObjectMeta) *AccountRules {
	if !usesAnyDialect(object.ServiceAccount, meta) {
		return nil
	}
	r := newReader(object.ServiceAccount, meta)
	r.checkKeys()
	rules := &AccountRules{}
	if wants, ok := read(r, Attaching, pullSecretsKey, parseBool); ok {
		rules.WantsPullSecrets = &wants
	}
	for _, name := range match.Items(meta.Annotations[pullSecretsMark]) {
		if len(rules.Attached) < MaxPullSecrets && match.Objects.Check(name) == nil {
			rules.Attached = append(rules.Attached, strings.Clone(name))
		}
	}
	slices.Sort(rules.Attached)
	rules.Diagnostics = Diagnostics{messages: r.messages}
	return rules
}

// AttachedMark returns the annotation that records these entries. An empty value means none.
func AttachedMark(names []string) (key, value string) {
	return pullSecretsMark, strings.Join(names, ",")
}
