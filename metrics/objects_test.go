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
	var pending Gauges
	pending.AddCount(PendingDeletions, object.Ref{Namespace: "quiet", Name: "s"}, 1)
	for i := range 200 * 150 {
		pending.AddCount(PendingDeletions, object.Ref{Namespace: fmt.Sprint("loud-", i%200), Name: fmt.Sprint("s-", i)}, 2+i)
	}
	page := scrape(t, true, pending)
	fixture.Equal(t, "series", strings.Count(page, "keyferry_pending_deletions{"), maxSeries)
	fixture.Contains(t, page, `{name="s",namespace="quiet",object_namespace="quiet"} 1`, `{name="s-29999",namespace="loud-199",object_namespace="loud-199"}`,
		`keyferry_omitted_series{metric="keyferry_pending_deletions"} 20001`)
}

func scrape(t *testing.T, hasNames bool, gauges Gauges) string {
	registry := New("test", hasNames)
	defer registry.Expose(func() Gauges { return gauges })()
	response := httptest.NewRecorder()
	registry.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestObjectsOfOneKindShareASeriesWithoutTheirNames(t *testing.T) {
	first, second := object.Ref{Kind: object.Secret, Namespace: "a", Name: "first-name"}, object.Ref{Kind: object.Secret, Namespace: "a", Name: "second-name"}
	page := scrape(t, false, Gauges{
		{Blocked, first, "q", "R"}: 1, {Blocked, second, "q", "R"}: 1, {Blocked, object.NamespaceRef("b"), "q", "R"}: 1,
		{Gauge: Expiry, Object: first}: 9, {Gauge: Expiry, Object: second}: 7,
	})
	fixture.Contains(t, page, `keyferry_blocked{kind="Secret",namespace="a",object_namespace="a",queue="q",reason="R"} 2`,
		`keyferry_blocked{kind="Namespace",namespace="b",object_namespace="b",queue="q",reason="R"} 1`,
		`keyferry_certificate_expiry_timestamp_seconds{kind="Secret",namespace="a",object_namespace="a"} 7`)
	fixture.Lacks(t, page, first.Name, second.Name)
}

func TestEachClusterHasItsSeriesWithNamesToo(t *testing.T) {
	page := scrape(t, true, Gauges{{Gauge: Report, Object: object.NamespaceRef("a")}: 1, {Gauge: Report, Object: object.NamespaceRef("b")}: 2})
	fixture.Equal(t, "series", strings.Count(page, "keyferry_cluster_report_timestamp_seconds{"), 2)
}
