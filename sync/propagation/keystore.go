package propagation

import (
	"errors"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// keystore puts the target's certificate and key into a store for Java.
var keystore = fill.Producer{
	Method: annotations.ByKeystore, Produce: produceKeystore,
	// PKCS#12 begins with a DER sequence that has two bytes of length.
	Made: func(value object.Value) bool { return strings.HasPrefix(value.Reveal(), "\x30\x82") },
}

func produceKeystore(r fill.Request) (fill.Result, error) {
	target, k := plan.About(r.Target), r.Target.Rules.Parts().Keystore
	switch store, unusable := sources.KeystoreOf(k, r.Data); {
	case errors.Is(unusable, sources.ErrPassword):
		return fill.Result{Refusal: new(target.Warning(plan.SourceUnusable,
			"the data stays as it is, since %v in the key %q; take any line break off its end, or have keyferry.io/generate make one", unusable, k.PasswordKey))}, nil
	case unusable != nil:
		return fill.Result{Refusal: new(target.Warning(plan.InvalidCertificate, "the data stays as it is, since the keystore needs a certificate with its key: %v", unusable))}, nil
	default:
		return fill.Result{Data: object.Data{k.Key: store}, Name: "the keystore", Why: "the keystore differs from the certificate, its key or the password"}, nil
	}
}
