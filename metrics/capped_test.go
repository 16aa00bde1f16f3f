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
	pending := map[object.Ref]int{{Namespace: "quiet", Name: "s"}: 1}
	for i := range 200 * 150 {
		pending[object.Ref{Namespace: fmt.Sprint("loud-", i%200), Name: fmt.Sprint("s-", i)}] = 2 + i
	}
	registry := New("test")
	defer registry.ExposePendingDeletions(func() map[object.Ref]int { return pending })()
	response := httptest.NewRecorder()
	registry.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	page := response.Body.String()
	fixture.Equal(t, "series", strings.Count(page, "keyferry_pending_deletions{"), maxSeries)
	fixture.Contains(t, page, `{name="s",namespace="quiet",object_namespace="quiet"} 1`, `{name="s-29999",namespace="loud-199",object_namespace="loud-199"}`,
		`keyferry_omitted_series{metric="keyferry_pending_deletions"} 20001`)
}
