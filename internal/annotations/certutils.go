package annotations

import "github.com/keyferry/keyferry/internal/object"

const (
	certUtilsPrefix    = "cert-utils-operator.redhat-cop.io/"
	certUtilsInjectKey = certUtilsPrefix + "injectca-from-secret"
)

var certUtilsRouteKeys = routeKeys{
	tlsFrom:           certUtilsPrefix + "certs-from-secret",
	injectCA:          certUtilsPrefix + "inject-CA",
	destinationCAFrom: certUtilsPrefix + "destinationCA-from-secret",
}

var certUtilsKeys = map[string]usage{
	certUtilsInjectKey:                   {Injecting, onBundleTargets},
	certUtilsRouteKeys.tlsFrom:           {Serving, onRoutes},
	certUtilsRouteKeys.injectCA:          {Serving, onRoutes},
	certUtilsRouteKeys.destinationCAFrom: {Serving, onRoutes},
}

func readCertUtils(r *reader) {
	readCertUtilsInjection(r)
	for _, key := range []string{certUtilsRouteKeys.tlsFrom, certUtilsRouteKeys.destinationCAFrom} {
		r.addIneffective(key, "except on a Route")
	}
	for _, feature := range []struct{ suffix, instead string }{
		{"generate-java-keystores", "use " + keystoreKey},
		{"generate-java-truststore", "use " + injectCAPKCS12Key},
		{"generate-cert-info", "use openssl x509 -text"},
		{"generate-cert-expiry-alert", "alert on keyferry_certificate_expiry_timestamp_seconds"},
	} {
		if key := certUtilsPrefix + feature.suffix; r.has(key) {
			r.addUnsupported(key, feature.instead)
		}
	}
}

func readCertUtilsInjection(r *reader) {
	// An object that has moved on to a pull or to keyferry's own annotations may have kept this one.
	if r.has(injectCAKey, injectCAFromKey, pullFromKey, crossplaneNameKey, mittwaldFrom, reflectorReflects) {
		r.addIneffective(certUtilsInjectKey, "beside another injection or a pull")
		return
	}
	if source, ok := read(r, Injecting, certUtilsInjectKey, parsePath(object.Secret, "")); ok {
		r.addUse()
		pull := nativeInjection(source)
		pull.ignoresAllowPull = true
		r.injection().fromCertUtils = []CASource{{Pull: pull, Key: object.CAKey}}
	}
}
