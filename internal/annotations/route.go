package annotations

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// RouteField is a field of a Route's spec.tls that holds PEM.
type RouteField string

// The fields that keyferry fills.
const (
	CertificateField   RouteField = "certificate"
	KeyField           RouteField = "key"
	CAField            RouteField = "caCertificate"
	DestinationCAField RouteField = "destinationCACertificate"
)

// RouteFields lists them all.
var RouteFields = []RouteField{CertificateField, KeyField, CAField, DestinationCAField}

// RouteRules is what keyferry acts on for a Route. Its accessors leave out the dialects that are disabled.
type RouteRules struct {
	Filled Filled
	Diagnostics

	// requests has what the Route says in each dialect, in order of precedence.
	requests []routeRequest
}

// routeRequest is what a Route says in one dialect. A field is zero if its annotation is absent or invalid.
type routeRequest struct {
	dialect                    Dialect
	tlsFrom, destinationCAFrom string
	injectCA                   *bool
}

func (r routeRequest) writtenIn() Dialect { return r.dialect }

// effective merges the requests of the enabled dialects.
func (r *RouteRules) effective() routeRequest {
	var merged routeRequest
	for _, request := range onlyEnabled(r.enabled, r.requests) {
		merged.tlsFrom = cmp.Or(merged.tlsFrom, request.tlsFrom)
		merged.destinationCAFrom = cmp.Or(merged.destinationCAFrom, request.destinationCAFrom)
		merged.injectCA = cmp.Or(merged.injectCA, request.injectCA)
	}
	return merged
}

// TLSFrom names the Secret, in the Route's namespace, for the certificate and key. It may be empty.
func (r *RouteRules) TLSFrom() string {
	return r.effective().tlsFrom
}

// DestinationCAFrom names the Secret for the destination CA. It may be empty.
func (r *RouteRules) DestinationCAFrom() string {
	return r.effective().destinationCAFrom
}

// OmitCA reports whether caCertificate is to be left out.
func (r *RouteRules) OmitCA() bool {
	inject := r.effective().injectCA
	return inject != nil && !*inject
}

// maxSerialLength is in hex digits. RFC 5280 allows 40.
const maxSerialLength = 1024

// Filled is the mark on a Route: the fields that keyferry filled, each with the serial
// number of its first certificate. Another serial number shows that the field was since
// set by hand. The key has no entry, because it is set and cleared with the certificate.
type Filled map[RouteField]string

// Mark returns the annotation that stores f. An empty value means none.
func (f Filled) Mark() (key, value string) {
	var items []string
	for _, field := range slices.Sorted(maps.Keys(f)) {
		items = append(items, string(field)+"="+f[field])
	}
	return filledMark, strings.Join(items, ",")
}

type routeKeys struct {
	tlsFrom, injectCA, destinationCAFrom string
}

var nativeRouteKeys = routeKeys{tlsFrom: tlsFromKey, injectCA: injectCAKey, destinationCAFrom: destinationCAFromKey}

// ParseRoute reads the rules of a Route. It returns nil for one that keyferry has nothing to do with.
func (s Dialects) ParseRoute(meta *metav1.ObjectMeta) *RouteRules {
	if !usesAnyDialect(object.Route, meta) {
		return nil
	}
	r := newReader(object.Route, meta)
	r.checkKeys()
	requests := []routeRequest{readRouteRequest(r, native, nativeRouteKeys), readRouteRequest(r, certUtils, certUtilsRouteKeys)}

	filled := Filled{}
	for _, item := range match.Items(meta.Annotations[filledMark]) {
		if field, serial, _ := strings.Cut(item, "="); slices.Contains(RouteFields, RouteField(field)) {
			filled[RouteField(strings.Clone(field))] = strings.Clone(serial[:min(len(serial), maxSerialLength)])
		}
	}
	return &RouteRules{Filled: filled, Diagnostics: Diagnostics{messages: r.messages, enabled: s}, requests: requests}
}

func readRouteRequest(r *reader, dialect Dialect, keys routeKeys) routeRequest {
	r.dialect = dialect
	if r.has(keys.tlsFrom, keys.destinationCAFrom, keys.injectCA) {
		r.addUse()
	}
	request := routeRequest{dialect: dialect}
	request.tlsFrom, _ = read(r, Serving, keys.tlsFrom, parseName(match.Objects))
	request.destinationCAFrom, _ = read(r, Serving, keys.destinationCAFrom, parseName(match.Objects))
	if inject, ok := read(r, Serving, keys.injectCA, parseBool); ok {
		request.injectCA = &inject
	}
	return request
}
