package dialect

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// maxCASources bounds the objects that one bundle depends on.
const maxCASources = 100

func readNative(r *reader) {
	r.checkKeys()
	r.addFilter(keysKey, match.Keys)
	readNativePush(r)
	readNativePull(r)
	if r.self.Kind == object.ConfigMap {
		readNativeInjection(r)
	}
}

func readNativePush(r *reader) {
	r.options.replicateTo, _ = read(r, Pushing, replicateToKey, match.Namespaces.Globs)
	r.options.copyLabels, _ = read(r, Pushing, copyLabelsKey, parseLabelGlobs)
	r.options.copyAnnotations, _ = read(r, Pushing, copyAnnotationsKey, parseAnnotationKeys)
	r.declared.Retention.Policy, _ = read(r, Pushing, deletionPolicyKey, parsePolicy)
	r.declared.Retention.Delay, r.declared.Retention.HasDelay = read(r, Pushing, deletionDelayKey, parseDelay)

	name, _ := read(r, Pushing, replicateAsKey, parseName(match.Objects))
	selector, _ := read(r, Pushing, replicateToSelectorKey, nonEmpty(parseSelector))
	if r.options.replicateTo.HasInclusions() || selector != nil {
		r.addPush(Push{Name: name, where: []selection{{names: r.options.replicateTo, selector: selector}}})
	}
}

func parseLabelGlobs(text string) (match.List, error) {
	if len(match.Items(text)) == 0 {
		return match.List{}, nil
	}
	list, err := match.LabelKeys.Globs(text)
	return list.OrAll(), err
}

func parseAnnotationKeys(text string) (match.List, error) {
	if strings.ContainsAny(text, `*?[\!`) {
		return match.List{}, fmt.Errorf("is %.80q; it takes plain keys and no globs, since some annotations hold the whole object", text)
	}
	if len(match.Items(text)) == 0 {
		return match.List{}, nil
	}
	return match.LabelKeys.PlainGlobs(text)
}

func readNativePull(r *reader) {
	if source, ok := read(r, Pulling, pullFromKey, parsePath(r.self.Kind, r.self.Namespace)); ok {
		r.addPull(nativePull(source, r.self))
	}
	if keys, ok := read(r, Pulling, pullKeysKey, match.Keys); ok {
		r.declared.PullKeys = &Filter{annotation: pullKeysKey, keys: keys}
	}
	parsePlaces := func(text string) (match.List, error) { return match.Places.Selection(match.Tighten(text, "/")) }
	if places, ok := read(r, Consenting, allowPullKey, parsePlaces); ok {
		r.addConsent(consent{allows: func(target object.Ref, _ labels.Set) bool {
			return places.Matches(target.Namespace, target.Path())
		}})
	}
}

func nativePull(source, target object.Ref) Pull {
	return Pull{Source: source, Merge: true, Consent: allowPullKey + "=" + target.Path(), dialect: native}
}

func readNativeInjection(r *reader) {
	if wanted, _ := read(r, Injecting, injectCAKey, parseBool); wanted {
		r.addServiceCARequest()
	}
	if sources, ok := read(r, Injecting, injectCAFromKey, r.parseCASources); ok {
		r.injection().from = sources
	}
	if key, ok := read(r, Injecting, injectCAKeyKey, parseName(match.DataKeys)); ok {
		r.injection().key = key
	}
	if overlap, ok := read(r, Injecting, caOverlapKey, parseBool); ok {
		r.injection().overlap = overlap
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
		kind := object.Secret
		if prefix, rest, prefixed := strings.Cut(item, ":"); prefixed {
			switch {
			case strings.EqualFold(prefix, string(object.ConfigMap)):
				kind = object.ConfigMap
			case !strings.EqualFold(prefix, string(object.Secret)):
				return nil, fmt.Errorf("names the kind %.80q; write namespace/name or configmap:namespace/name", prefix)
			}
			item = rest
		}
		path, key, keyed := strings.Cut(item, "#")
		if !keyed {
			key = object.CAKey
		}
		if err := match.DataKeys.Check(key); err != nil {
			return nil, fmt.Errorf("needs a key after #: %w", err)
		}
		source, err := parsePath(kind, r.self.Namespace)(path)
		if err != nil {
			return nil, err
		}
		sources[i] = CASource{Pull: nativePull(source, r.self), Key: key}
	}
	return sources, nil
}
