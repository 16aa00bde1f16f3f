package annotations

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// ByKeystore puts a Secret's certificate and key into a store for Java.
var ByKeystore = Method{Name: "keystore", Activity: Building}

// Keystore asks for one.
type Keystore struct {
	// PasswordKey is empty for the default password.
	Key, PasswordKey string
	Profile          certs.StoreProfile
}

func (k *Keystore) reads() []string {
	return slices.DeleteFunc([]string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, object.CAKey, k.PasswordKey}, blank)
}

func (r *Rules) fillByKeystore() *Fill {
	k := r.Parts().Keystore
	if k == nil {
		return nil
	}
	return &Fill{Method: ByKeystore, Keys: []string{k.Key}, Reads: k.reads()}
}

// readKeystore also reads the profile of a truststore.
func readKeystore(r *reader) {
	profile, hasProfile := read(r, Building|Injecting, pkcs12ProfileKey, parseProfile)
	if hasProfile {
		r.injection().profile = profile
	}
	if !r.has(keystoreKey, injectCAPKCS12Key) {
		r.addIneffective(pkcs12ProfileKey, "without "+keystoreKey+" or "+injectCAPKCS12Key)
	}
	if r.self.Kind != object.Secret {
		return
	}
	if !r.has(keystoreKey) {
		r.addIneffective(keystorePasswordKey, "without "+keystoreKey)
	}
	passwordKey, _ := read(r, Building, keystorePasswordKey, parseName(match.DataKeys))
	key, isValid := read(r, Building, keystoreKey, parseName(match.DataKeys))
	if !isValid {
		return
	}
	k := &Keystore{Key: strings.Clone(key), PasswordKey: strings.Clone(passwordKey), Profile: cmp.Or(profile, certs.Modern)}
	r.parts().Keystore = k
	switch _, notBool := parseBool(key); {
	case notBool == nil, slices.Contains(k.reads(), key):
		r.addProblem(Building, keystoreKey, fmt.Errorf("is %q, but it takes a data key of its own, such as keystore.p12", key))
	case profile == certs.Passwordless:
		r.addProblem(Building, pkcs12ProfileKey, errors.New("is passwordless, which is only for a truststore, since Java reads no key without a password; write modern or legacy"))
	}
}

func parseProfile(text string) (certs.StoreProfile, error) {
	for _, profile := range []certs.StoreProfile{certs.Legacy, certs.Modern, certs.Passwordless} {
		if strings.EqualFold(strings.TrimSpace(text), string(profile)) {
			return profile, nil
		}
	}
	return "", fmt.Errorf("is %.80q; write legacy, modern or passwordless", text)
}
