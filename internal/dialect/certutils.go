package dialect

const certUtilsPrefix = "cert-utils-operator.redhat-cop.io/"

var certUtilsRouteKeys = routeKeys{
	tlsFrom:           certUtilsPrefix + "certs-from-secret",
	injectCA:          certUtilsPrefix + "inject-CA",
	destinationCAFrom: certUtilsPrefix + "destinationCA-from-secret",
}

var certUtilsKeys = map[string]usage{
	certUtilsRouteKeys.tlsFrom:           {Serving, onRoutes},
	certUtilsRouteKeys.injectCA:          {Serving, onRoutes},
	certUtilsRouteKeys.destinationCAFrom: {Serving, onRoutes},
}

// readCertUtils records only what is not implemented. The annotations that keyferry honours are on Routes.
func readCertUtils(r *reader) {
	for _, key := range []string{certUtilsRouteKeys.tlsFrom, certUtilsRouteKeys.destinationCAFrom} {
		r.addIneffective(key, "except on a Route")
	}
	for _, feature := range []struct{ suffix, instead string }{
		{"injectca-from-secret", "use " + injectCAFromKey + " or " + pullFromKey},
		{"generate-java-keystores", "cert-manager can write keystores"},
		{"generate-java-truststore", "trust-manager can write truststores"},
		{"generate-cert-info", "use openssl x509 -text"},
		{"generate-cert-expiry-alert", "alert on keyferry_certificate_expiry_timestamp_seconds"},
	} {
		if key := certUtilsPrefix + feature.suffix; r.has(key) {
			r.addUnsupported(key, feature.instead)
		}
	}
}
