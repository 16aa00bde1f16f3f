package annotations

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// Review is what the parser of any kind says about an object, for a check that has no cluster.
type Review struct {
	Diagnostics
	Invalid     []*Problem
	Ineffective []Remark
	Fills       Fills
	// Rules is set for a Secret or ConfigMap.
	Rules *Rules
	// Grants is set for a Namespace.
	Grants Grants
}

// Review calls the parser that the daemon has for the kind. It returns nil for a kind without one. Only a workload has a pod template.
func (p Parser) Review(kind object.Kind, meta, podTemplate *metav1.ObjectMeta) *Review {
	review := &Review{}
	switch {
	case slices.Contains(onSources, kind):
		rules := p.Parse(kind, meta)
		return &Review{Diagnostics: rules.diagnostics, Invalid: rules.diagnostics.Problems(rules.activities()), Ineffective: rules.Ineffective(), Fills: rules.Fills(), Rules: rules}
	case slices.Contains(onBundleTargets, kind):
		if rules := p.ParseCABundle(kind, meta); rules != nil {
			review.Diagnostics, review.Fills = rules.Diagnostics, rules.Fills()
		}
	case slices.Contains(onWorkloads, kind):
		if rules := p.Dialects.ParseWorkload(kind, meta, podTemplate); rules != nil {
			review.Diagnostics = rules.Diagnostics
		}
	case kind == object.Route:
		if rules := p.Dialects.ParseRoute(meta); rules != nil {
			review.Diagnostics = rules.Diagnostics
		}
	case kind == object.Service:
		if rules := p.Dialects.ParseService(meta); rules != nil {
			review.Diagnostics = rules.Diagnostics
		}
	case kind == object.ServiceAccount:
		if rules := ParseAccount(meta); rules != nil {
			review.Diagnostics = rules.Diagnostics
		}
	case kind == object.Namespace:
		r := newReader(kind, meta)
		_, review.Grants = readNamespace(r)
		review.messages = r.messages
	default:
		return nil
	}
	review.Invalid, review.Ineffective = review.Problems(AnyActivity), review.Diagnostics.Ineffective()
	return review
}

// The annotations that a finding of a sync function can be about.
const (
	AcceptFromAnnotation      = acceptFromKey
	ClusterAnnotation         = clusterKey
	GrantPullAnnotation       = grantPullKey
	TemplateAnnotation        = templateKey
	GenerateAnnotation        = generateKey
	RotateEveryAnnotation     = rotateEveryKey
	RolloutOrderAnnotation    = rolloutOrderKey
	ReplicateTypeAnnotation   = replicateTypeKey
	RestartOnChangeAnnotation = restartOnChangeKey
)

// SourceAnnotations are those by which a target names its sources.
var SourceAnnotations = []string{pullFromKey, injectCAFromKey, reflectorReflects, mittwaldFrom}

// Usage is where an annotation has an effect.
type Usage struct {
	Kinds    []object.Kind
	IsNative bool
	// IsReadOnPods says that the parser of a workload looks for it on the pod template too.
	IsReadOnPods bool
}

// UsageOf knows the annotations that users write in these dialects. One of keyferry's own may be misspelt.
func (s Dialects) UsageOf(key string) (usage Usage, isKnown bool) {
	if strings.HasPrefix(key, nativePrefix) {
		return Usage{Kinds: nearestKey(key, native).kinds, IsNative: true, IsReadOnPods: key == restartOnChangeKey}, true
	}
	i := slices.IndexFunc(knownKeys, func(known knownKey) bool { return known.key == key && s.Has(known.dialect) })
	if i < 0 {
		return Usage{}, false
	}
	return Usage{Kinds: knownKeys[i].kinds, IsReadOnPods: knownKeys[i].dialect == reloader}, true
}

// Describe names the usual kinds, as in "Secret or ConfigMap".
func (u Usage) Describe() string {
	return describeKinds(u.Kinds)
}

// IsRule reports whether a label or annotation is one that users write for keyferry, in any dialect.
func IsRule(key string) bool {
	isKnown := slices.ContainsFunc(knownKeys, func(known knownKey) bool { return known.key == key })
	return isKnown || belongsToDialect(key) && !strings.HasPrefix(key, markPrefix)
}

// CanBeGranted reports whether the source's Namespace could allow the pull.
func (p Pull) CanBeGranted() bool {
	return p.dialect == native || p.forInjection
}

// ConsentsByLabels reports whether a source's consent depends on the labels of the target's Namespace.
func ConsentsByLabels(annotations map[string]string) bool {
	return annotations[reflectorAllowedNamespaces+selectorSuffix] != ""
}

// KindMeantBy returns a kind of object that takes the annotation, for a key that is in some dialect's domain or is a slip for one of its keys.
func KindMeantBy(key string) (kind object.Kind, isMeant bool) {
	if !strings.Contains(key, "/") || strings.HasPrefix(key, markPrefix) {
		return "", false
	}
	if i := slices.IndexFunc(knownKeys, func(known knownKey) bool { return known.key == key }); i >= 0 {
		if slices.Contains(knownKeys[i].kinds, object.Secret) {
			return object.Secret, true
		}
		return knownKeys[i].kinds[0], true
	}
	for _, kind := range []object.Kind{object.Secret, object.Deployment, object.Service, object.Route, object.Namespace, object.ServiceAccount} {
		if misspeltIn(key, kind) != "" {
			return kind, true
		}
	}
	return object.Secret, isUnknownToItsDialect(key)
}

// IsPush reports whether an annotation makes its object a source of copies.
func IsPush(key string) bool {
	return slices.Contains([]string{
		replicateToKey, replicateToSelectorKey, replicateToClustersKey,
		mittwaldTo, mittwaldToMatching, reflectorAuto, kubedSync, replikatorPrefix + replikatorEnabled,
	}, key)
}
