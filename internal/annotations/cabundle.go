package annotations

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// otherInjectorKeys ask cert-manager's or OpenShift's injector for the same fields.
func (s Dialects) otherInjectorKeys() []string {
	keys := []string{"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca"}
	if s.Has(openShift) {
		return keys
	}
	return append(keys, openShiftInjectKeys...)
}

// CABundleRules is what keyferry acts on for an object with caBundle fields.
type CABundleRules struct {
	// Injection is nil if the enabled dialects ask for none.
	Injection *Injection
	// OtherInjector is the annotation by which the object asks another injector too, or "".
	OtherInjector string
	Diagnostics
}

// Fills returns the injection, if there is one.
func (r *CABundleRules) Fills() Fills {
	if r == nil || r.Injection == nil {
		return nil
	}
	return Fills{r.Injection.Fill()}
}

// ParseCABundle reads the rules of a webhook configuration, CRD or APIService. It returns nil for one that keyferry has nothing to do with.
func (p Parser) ParseCABundle(kind object.Kind, meta *metav1.ObjectMeta) *CABundleRules {
	if !usesAnyDialect(kind, meta) && !p.Dialects.needsOpenShiftRules(meta) {
		return nil
	}
	r := newReader(kind, meta)
	r.parser = p
	r.checkKeys()
	// The API server sees a new bundle at once, and a pod its new certificate only later.
	r.injection().overlap = true
	readNativeInjection(r)
	r.dialect = certUtils
	readCertUtilsInjection(r)
	r.dialect = openShift
	readOpenShiftInjection(r)

	rules := &CABundleRules{Injection: r.declared.injection.in(p.Dialects), Diagnostics: Diagnostics{messages: r.messages, enabled: p.Dialects}}
	asks := func(key string) bool { return r.has(key) && !strings.EqualFold(meta.Annotations[key], "false") }
	others := p.Dialects.otherInjectorKeys()
	if i := slices.IndexFunc(others, asks); i >= 0 {
		rules.OtherInjector = others[i]
	}
	return rules
}
