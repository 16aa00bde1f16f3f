package writer

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/metrics"
)

// The fake clientset ignores contexts, so this talks HTTP.
func TestReplaceFinishesAfterAShutdownAndAFailedCreate(t *testing.T) {
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	requests := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Method + r.URL.Query().Get("dryRun")
		if r.Method == http.MethodDelete {
			shutDown()
		}
		w.Header().Set("Content-Type", "application/json")
		if len(requests) == 3 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Secret"}`)
	}))
	defer server.Close()

	caches := informers.New(fake.NewSimpleClientset(fixture.Secret("a/s", nil).AsSecret()), nil, annotations.Parser{}, nil)
	current, err := caches.Secrets().Read(ctx, object.Ref{Kind: object.Secret, Namespace: "a", Name: "s"})
	fixture.Equal(t, "error in reading", err, nil)
	w := Writer{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), Metrics: metrics.New("test", false).Queue("test")}
	fixture.Equal(t, "error", w.Replace(ctx, current, object.Content{}), nil)
	close(requests)
	var got []string
	for request := range requests {
		got = append(got, request)
	}
	fixture.Equal(t, "requests", got, []string{"POSTAll", "DELETE", "POST", "POST"})
}
