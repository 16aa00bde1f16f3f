package annotations

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// DefaultServiceCA is where Project Syn keeps it.
var DefaultServiceCA = object.Ref{Kind: object.Secret, Namespace: "cert-manager", Name: "service-ca-root"}

// ByInjection makes a CA bundle of the certificates in other objects.
var ByInjection = Method{Name: "CA injection", Activity: Injecting}

// Injection asks for a CA bundle.
type Injection struct {
	// Key is the data key for the bundle in a Secret or ConfigMap, and TruststoreKey, if set, that for the same as PKCS#12.
	Key, TruststoreKey string
	TruststoreProfile  certs.StoreProfile
	// Overlap keeps rotated certificates until they expire.
	Overlap bool
	// Optional says that a source that does not consent is only a note.
	Optional bool

	// serviceCA is nil unless the object asks for it.
	serviceCA *object.Ref
	from      []CASource
}

// Fill returns the injection's keys and links.
func (i *Injection) Fill() Fill {
	fill := Fill{Method: ByInjection, Keys: []string{i.Key}}
	if i.TruststoreKey != "" {
		fill.Keys = append(fill.Keys, i.TruststoreKey)
	}
	if i.serviceCA != nil {
		fill.Links = append(fill.Links, Link{Source: *i.serviceCA, Key: corev1.TLSCertKey, Consent: OfOperator})
	}
	for _, from := range i.from {
		fill.Links = append(fill.Links, Link{Source: from.Source, Key: from.Key, Pulls: []Pull{from.Pull}, IsOptional: i.Optional})
	}
	return fill
}

func (r *Rules) fillByInjection() *Fill {
	if injection := r.Injection(); injection != nil {
		return new(injection.Fill())
	}
	return nil
}

// CASource is one key of an object that must consent, or AllKeys for every key that holds only certificates.
type CASource struct {
	Pull
	Key string
}

// declaredInjection is an Injection before the enabled dialects are known.
type declaredInjection struct {
	// serviceCAIn has the dialects in which the object asks for the service CA.
	serviceCAIn []Dialect
	serviceCA   object.Ref
	from        []CASource
	// fromCertUtils counts only if the object asks for nothing else.
	fromCertUtils      []CASource
	key, truststoreKey string
	profile            certs.StoreProfile
	overlap            bool
}

// in returns the injection that the enabled dialects ask for, or nil.
func (d *declaredInjection) in(enabled Dialects) *Injection {
	if d == nil {
		return nil
	}
	injection := &Injection{Key: cmp.Or(d.key, object.CAKey), TruststoreKey: d.truststoreKey, TruststoreProfile: cmp.Or(d.profile, certs.Legacy), Overlap: d.overlap, from: d.from}
	if slices.ContainsFunc(d.serviceCAIn, enabled.Has) {
		injection.serviceCA = &d.serviceCA
	}
	switch {
	case injection.serviceCA != nil || len(d.from) > 0:
		return injection
	case len(d.fromCertUtils) > 0 && enabled.Has(certUtils):
		injection.from, injection.Optional = d.fromCertUtils, true
		return injection
	}
	return nil
}

func readNativeInjection(r *reader) {
	if wanted, _ := read(r, Injecting, injectCAKey, parseBool); wanted {
		r.addServiceCARequest()
	}
	if sources, ok := read(r, Injecting, injectCAFromKey, r.parseCASources); ok {
		r.injection().from = sources
	}
	if overlap, ok := read(r, Injecting, caOverlapKey, parseBool); ok {
		r.injection().overlap = overlap
	}
}

// readInjectionKeys reads where a Secret or ConfigMap wants its bundle.
func readInjectionKeys(r *reader) {
	if key, ok := read(r, Injecting, injectCAKeyKey, parseName(match.DataKeys)); ok {
		r.injection().key = key
	}
	key, ok := read(r, Injecting, injectCAPKCS12Key, parseName(match.DataKeys))
	if !ok {
		return
	}
	r.injection().truststoreKey = key
	if _, err := parseBool(key); err == nil {
		r.addProblem(Injecting, injectCAPKCS12Key, fmt.Errorf("is %q, but it takes a data key such as truststore.p12", key))
	}
	if key == cmp.Or(r.injection().key, object.CAKey) {
		r.addProblem(Injecting, injectCAPKCS12Key, fmt.Errorf("is %q, which gets the bundle as PEM; choose another key, such as truststore.p12", key))
	}
	if !r.has(injectCAKey, injectCAFromKey, certUtilsInjectKey) && !r.has(openShiftInjectKeys...) && r.meta.Labels[synInjectLabel] == "" {
		r.addIneffective(injectCAPKCS12Key, "without "+injectCAKey+" or "+injectCAFromKey)
	}
}

// parseCASources reads items of the form [configmap:]namespace/name[#key].
func (r *reader) parseCASources(text string) ([]CASource, error) {
	items := match.Items(match.Tighten(text, "/", "#", ":"))
	if len(items) == 0 {
		return nil, match.ErrEmpty
	}
	if len(items) > maxCASources {
		return nil, fmt.Errorf("has %d sources, and the limit is %d; bundle some in a ConfigMap of their own", len(items), maxCASources)
	}
	sources := make([]CASource, len(items))
	for i, item := range items {
		kind, item, err := cutKind(item, "namespace/name")
		if err != nil {
			return nil, err
		}
		path, key, keyed := strings.Cut(strings.Clone(item), "#")
		if !keyed {
			key = object.CAKey
		}
		if err := match.DataKeys.Check(key); err != nil && key != AllKeys {
			return nil, fmt.Errorf("needs a key or * after #: %w", err)
		}
		source, err := parsePath(kind, r.self.Namespace)(path)
		if err != nil {
			return nil, err
		}
		sources[i] = CASource{Pull: nativeInjection(source), Key: key}
	}
	return sources, nil
}
