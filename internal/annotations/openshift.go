package annotations

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

const (
	openShiftPrefix    = "service.beta.openshift.io/"
	oldOpenShiftPrefix = "service.alpha.openshift.io/"
	// openShiftBundleKey is the data key that OpenShift fills in a ConfigMap.
	openShiftBundleKey = "service-ca.crt"
)

// Each list has the present spelling first.
var (
	openShiftServingCertKeys = []string{openShiftPrefix + "serving-cert-secret-name", oldOpenShiftPrefix + "serving-cert-secret-name"}
	openShiftInjectKeys      = []string{openShiftPrefix + "inject-cabundle", oldOpenShiftPrefix + "inject-cabundle"}
)

var openShiftKeys = map[string]usage{
	openShiftServingCertKeys[0]: {Issuing, onServices},
	openShiftServingCertKeys[1]: {Issuing, onServices},
	openShiftInjectKeys[0]:      {Injecting, onBundleTargets},
	openShiftInjectKeys[1]:      {Injecting, onBundleTargets},
}

// firstOf returns the first of the keys that the object has, or else the first.
func firstOf(meta *metav1.ObjectMeta, keys []string) (key string, isPresent bool) {
	for _, key := range keys {
		if _, isPresent := meta.Annotations[key]; isPresent {
			return key, true
		}
	}
	return keys[0], false
}

func (s Dialects) needsOpenShiftRules(meta *metav1.ObjectMeta) bool {
	_, isPresent := firstOf(meta, openShiftInjectKeys)
	return isPresent && s.Has(openShift)
}

func readOpenShiftInjection(r *reader) {
	if !r.parser.Dialects.needsOpenShiftRules(r.meta) {
		return
	}
	key, _ := firstOf(r.meta, openShiftInjectKeys)
	if r.self.Kind == object.Secret {
		r.addIneffective(key, "on a Secret; use "+injectCAKey)
		return
	}
	if wanted, _ := read(r, Injecting, key, parseBool); wanted {
		r.addServiceCARequest()
		r.injection().key = cmp.Or(r.injection().key, openShiftBundleKey)
	}
}
