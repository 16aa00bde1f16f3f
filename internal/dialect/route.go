package dialect

import (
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

// RouteRules is what the annotations of a Route say.
type RouteRules struct {
	// TLSFrom and DestinationCAFrom name Secrets in the Route's namespace.
	TLSFrom, DestinationCAFrom string
	OmitCA                     bool
	Filled                     Filled
	Remarks
}

// Filled is the mark on a Route: the fields that keyferry filled, each with the serial
// number of its first certificate, by which a value set by hand since is told apart.
// The key has no entry, since it goes with the certificate.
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
func (s Set) ParseRoute(meta *metav1.ObjectMeta) *RouteRules {
	if !speaksAnyDialect(meta) {
		return nil
	}
	rules := &RouteRules{Filled: Filled{}}
	r := s.newReader(object.Route, meta)
	r.checkKeys()
	// The native spelling is read last, so it wins.
	r.speak(certUtils)
	rules.read(r, certUtilsRouteKeys)
	r.speak(native)
	rules.read(r, nativeRouteKeys)
	rules.Remarks = r.rules.Remarks

	for _, item := range match.Items(meta.Annotations[filledMark]) {
		if field, serial, _ := strings.Cut(item, "="); slices.Contains(RouteFields, RouteField(field)) {
			rules.Filled[RouteField(field)] = serial
		}
	}
	return rules
}

func (rules *RouteRules) read(r *reader, keys routeKeys) {
	if name, ok := read(r, Serving, keys.tlsFrom, parseName(match.Objects)); ok && r.takesEffect() {
		rules.TLSFrom = name
	}
	if name, ok := read(r, Serving, keys.destinationCAFrom, parseName(match.Objects)); ok && r.takesEffect() {
		rules.DestinationCAFrom = name
	}
	if inject, ok := read(r, Serving, keys.injectCA, parseBool); ok && r.takesEffect() {
		rules.OmitCA = !inject
	}
}
