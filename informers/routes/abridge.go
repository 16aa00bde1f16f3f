package routes

import (
	"fmt"
	"strings"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/object"
)

// maxField is how much of a TLS field the cache keeps, because any tenant can fill them with a megabyte.
const maxField = 16 << 10

const endOfCertificate = "-----END CERTIFICATE-----"

// Abridge returns a field as the cache holds it. Of a long one, that is the first certificate, whose serial
// number is in the mark, and a digest. Abridging twice changes nothing. The result is never written.
func Abridge(field object.Value) object.Value {
	text := field.Reveal()
	if len(text) <= maxField {
		return field
	}
	suffix := fmt.Sprintf("\n%x\n", content.DigestOf(text))
	first, _, found := strings.Cut(text[:maxField-len(suffix)], endOfCertificate)
	if !found {
		return object.NewValue(suffix)
	}
	return object.NewValue(first + endOfCertificate + suffix)
}

func abridged(route *Route) *Route {
	if route.TLS != nil {
		for field, value := range route.TLS.Fields {
			route.TLS.Fields[field] = Abridge(value)
		}
	}
	return route
}
