package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestSeriesAreCappedSoThatEveryNamespaceKeepsSome(t *testing.T) {
	pending := []Sample{{Object: object.Ref{Namespace: "quiet", Name: "s"}, Value: 1}}
	for i := range 200 * 150 {
		pending = append(pending, Sample{Object: object.Ref{Namespace: fmt.Sprint("loud-", i%200), Name: fmt.Sprint("s-", i)}, Value: float64(2 + i)})
	}
	page := scrape(t, true, PendingDeletions, pending...)
	fixture.Equal(t, "series", strings.Count(page, "keyferry_pending_deletions{"), maxSeries)
	fixture.Contains(t, page, `{name="s",namespace="quiet",object_namespace="quiet"} 1`, `{name="s-29999",namespace="loud-199",object_namespace="loud-199"}`,
		`keyferry_omitted_series{metric="keyferry_pending_deletions"} 20001`)
}

func scrape(t *testing.T, hasNames bool, gauge *ObjectGauge, samples ...Sample) string {
	registry := New("test", hasNames)
	defer registry.Expose(map[*ObjectGauge]func() []Sample{gauge: func() []Sample { return samples }})()
	response := httptest.NewRecorder()
	registry.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestObjectsOfOneKindShareASeriesWithoutTheirNames(t *testing.T) {
	first, second := object.Ref{Kind: object.Secret, Namespace: "a", Name: "first-name"}, object.Ref{Kind: object.Secret, Namespace: "a", Name: "second-name"}
	page := scrape(t, false, Blocked, Sample{first, "q", "R", 1}, Sample{second, "q", "R", 1}, Sample{object.NamespaceRef("b"), "q", "R", 1}) +
		scrape(t, false, Expiry, Sample{Object: first, Value: 9}, Sample{Object: second, Value: 7})
	fixture.Contains(t, page, `keyferry_blocked{kind="Secret",namespace="a",object_namespace="a",queue="q",reason="R"} 2`,
		`keyferry_blocked{kind="Namespace",namespace="b",object_namespace="b",queue="q",reason="R"} 1`,
		`keyferry_certificate_expiry_timestamp_seconds{kind="Secret",namespace="a",object_namespace="a"} 7`)
	fixture.Lacks(t, page, first.Name, second.Name)
}
