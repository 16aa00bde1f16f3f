package injection

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/data/bundle"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

var javaExtensions = []string{".jks", ".p12", ".pfx"}

// decision is what becomes of a target's bundle.
type decision struct {
	// keys has the bundle under each key that gets it. It is nil if the target stays as it is.
	keys     object.Data
	findings []plan.Finding
	// changesIn is how long until a certificate that is kept by ca-overlap expires.
	changesIn time.Duration
}

// decide is pure. previous is the content whose certificates the overlap keeps.
func decide(target *loaded.Object, offered bundle.Bundle, previous object.Value, now time.Time) (decision, error) {
	subject, injection := plan.About(target), target.Rules.Injection()
	result := offered.Replacing(previous, now)
	keys := object.Data{injection.Key: result.PEM}
	if injection.TruststoreKey != "" {
		store, err := result.Certificates.Truststore()
		if err != nil {
			return decision{}, err
		}
		value := object.NewValue(store)
		value.Binary = target.Ref().Kind == object.ConfigMap
		keys[injection.TruststoreKey] = value
	}

	d := decision{changesIn: result.ChangesIn}
	if slices.Contains(javaExtensions, strings.ToLower(path.Ext(injection.Key))) {
		d.findings = append(d.findings, subject.Note(plan.TypeMismatch,
			"the key %q gets PEM, which Java cannot read as a truststore; name it in keyferry.io/inject-ca-pkcs12 instead", injection.Key))
	}
	content := target.Content()
	content.Data = target.Data.With(keys)
	switch err, tooLarge := content.Data.Fits(target.Type), payload.CheckSize(content); {
	case tooLarge != nil:
		d.findings = append(d.findings, subject.TooLarge(tooLarge))
	case err != nil:
		d.findings = append(d.findings, subject.Warning(plan.TypeMismatch, "the bundle does not fit under that key, since %v; choose another key", err))
	case target.Immutable && !maps.Equal(content.Data, target.Data):
		d.findings = append(d.findings, subject.Immutable())
	default:
		d.keys = keys
	}
	return d, nil
}
