package propagation

import (
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// keystore puts the target's certificate and key into a store for Java.
var keystore = fill.Producer{Method: annotations.ByKeystore, Produce: produceKeystore}

// maxPassword is as long as the longest generated value.
const maxPassword = 2048

func produceKeystore(r fill.Request) (fill.Result, error) {
	target, k := plan.About(r.Target), r.Target.Rules.Parts().Keystore
	pair, unusable := certs.ParsePair(r.Data)
	if unusable != nil {
		return fill.Result{Refusal: new(target.Warning(plan.InvalidCertificate, "the data stays as it is, since the keystore needs a certificate with its key: %v", unusable))}, nil
	}
	password := object.NewValue(certs.DefaultPassword)
	if k.PasswordKey != "" {
		password = r.Data[k.PasswordKey]
	}
	if text := password.Reveal(); text == "" || len(text) > maxPassword || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }) {
		return fill.Result{Refusal: new(target.Warning(plan.SourceUnusable, "the data stays as it is, since Java needs a password of 1 to %d printable ASCII characters in the key %q; "+
			"take any line break off its end, or have keyferry.io/generate make one", maxPassword, k.PasswordKey))}, nil
	}
	store, err := pair.Keystore(k.Profile, password)
	return fill.Result{Data: object.Data{k.Key: object.NewValue(store)}, Name: "the keystore", Why: "the keystore differs from the certificate, its key or the password"}, err
}
