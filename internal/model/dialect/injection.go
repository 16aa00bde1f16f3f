package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
)

// AllKeys is the key of a CASource that stands for every key that holds only certificates.
const AllKeys = "*"

// Injection asks for a CA bundle.
type Injection struct {
	ServiceCA bool
	From      []CASource
	// Key is the data key for the bundle in a Secret or ConfigMap, and TruststoreKey, if set, that for the same as PKCS#12.
	Key, TruststoreKey string
	// Overlap keeps rotated certificates until they expire.
	Overlap bool
	// Optional says that a source that does not consent is only a note.
	Optional bool
}

// Keys returns the data keys that the injection writes. A nil Injection writes none.
func (i *Injection) Keys() []string {
	switch {
	case i == nil:
		return nil
	case i.TruststoreKey == "":
		return []string{i.Key}
	}
	return []string{i.Key, i.TruststoreKey}
}

// CASource is one key of an object that must consent.
type CASource struct {
	Pull
	Key string
}

// declaredInjection is an Injection before the enabled dialects are known.
type declaredInjection struct {
	// serviceCAIn has the dialects in which the object asks for the service CA.
	serviceCAIn []Name
	from        []CASource
	// fromCertUtils counts only if the object asks for nothing else.
	fromCertUtils      []CASource
	key, truststoreKey string
	overlap            bool
}

// in returns the injection that the enabled dialects ask for, or nil.
func (d *declaredInjection) in(enabled Set) *Injection {
	if d == nil {
		return nil
	}
	injection := &Injection{
		ServiceCA: slices.ContainsFunc(d.serviceCAIn, enabled.Has), From: d.from,
		Key: cmp.Or(d.key, object.CAKey), TruststoreKey: d.truststoreKey, Overlap: d.overlap,
	}
	switch {
	case injection.ServiceCA || len(d.from) > 0:
		return injection
	case len(d.fromCertUtils) > 0 && enabled.Has(certUtils):
		injection.From, injection.Optional = d.fromCertUtils, true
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
	if !r.has(injectCAKey, injectCAFromKey, certUtilsInjectKey) && r.meta.Labels[synInjectLabel] == "" {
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
