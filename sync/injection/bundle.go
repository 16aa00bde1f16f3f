package injection

import (
	"path"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/trustbundle"
)

// caBundle joins the certificates of the sources, as PEM and for Java.
var caBundle = fill.Producer{Method: annotations.ByInjection, Check: trustbundle.Check, Produce: produceBundle}

var javaExtensions = []string{".jks", ".p12", ".pfx"}

func produceBundle(r fill.Request) (fill.Result, error) {
	injection := r.Target.Rules.Injection()
	offered := trustbundle.Build(r.Target.Ref(), r.Inputs, injection.Overlap, r.Now)
	next := offered.Replacing(r.Recalled.Bundle, r.Now)
	result := fill.Result{
		Data:      object.Data{injection.Key: next.PEM},
		Name:      "the bundle",
		Why:       "the bundle differs from the certificates of its sources",
		Findings:  offered.Notes,
		Expiries:  offered.Expiries,
		ChangesIn: next.ChangesIn,

		KeepsDroppedRoots: next.KeepsDroppedRoots,
	}
	if slices.Contains(javaExtensions, strings.ToLower(path.Ext(injection.Key))) {
		result.Findings = append(result.Findings, plan.About(r.Target).Note(plan.TypeMismatch,
			"the key %q gets PEM, which Java cannot read as a truststore; name it in keyferry.io/inject-ca-pkcs12 instead", injection.Key))
	}
	if injection.TruststoreKey == "" {
		return result, nil
	}
	var readable certs.Bundle
	for i, certificate := range next.Certificates {
		if err := certs.CheckForJava(certificate); err != nil {
			result.Findings = append(result.Findings, plan.About(r.Target).Warning(plan.InvalidCertificate,
				"certificate %d of the bundle is left out of the truststore, since Java cannot read it: %v; replace it, or take it out of its source", i+1, err))
			continue
		}
		readable = append(readable, certificate)
	}
	store, err := readable.Truststore(injection.TruststoreProfile)
	value := object.NewValue(store)
	value.Binary = true
	result.Data[injection.TruststoreKey] = value
	return result, err
}
