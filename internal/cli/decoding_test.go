package cli

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// streamingServer answers every request with the events, as the API server would encode them.
func streamingServer(t *testing.T, mediaType string, events []watch.Event) *rest.Config {
	t.Helper()
	info, _ := kuberuntime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	var stream bytes.Buffer
	frames := streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(&stream), info.StreamSerializer)
	encoder := restwatch.NewEncoder(frames, scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion))
	for _, event := range events {
		fixture.Equal(t, "error in encoding", encoder.Encode(&event), nil)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType+";stream=watch")
		_, _ = w.Write(stream.Bytes())
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func watchAll(t *testing.T, client kubernetes.Interface) (events []watch.Event) {
	t.Helper()
	watcher, err := client.CoreV1().Secrets("").Watch(t.Context(), metav1.ListOptions{})
	fixture.Equal(t, "error in watching", err, nil)
	for event := range watcher.ResultChan() {
		events = append(events, event)
	}
	return events
}

func secretFilledWith(letter byte, size int) *corev1.Secret {
	text := string(letter)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: text, Annotations: map[string]string{text: text},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: text, FieldsV1: metav1.NewFieldsV1(`{"f:` + text + `":{}}`)}},
		},
		Data: map[string][]byte{text: bytes.Repeat([]byte{letter}, size)},
	}
}

// The events are compared once all have arrived, so an object that shared memory with the stream would have been overwritten.
func TestWatchGivesTheEventsThatClientGoDoes(t *testing.T) {
	sent := []watch.Event{
		{Type: watch.Added, Object: secretFilledWith('a', 100_000)},
		{Type: watch.Modified, Object: secretFilledWith('b', 100_000)},
		{Type: watch.Bookmark, Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}},
		{Type: watch.Deleted, Object: secretFilledWith('c', 1)},
		{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus},
	}
	for _, mediaType := range []string{kuberuntime.ContentTypeProtobuf, kuberuntime.ContentTypeJSON} {
		config := streamingServer(t, mediaType, sent)
		client, _, err := newClients(config)
		fixture.Equal(t, "error", err, nil)
		got := watchAll(t, client)
		fixture.Equal(t, "events in "+mediaType, got, watchAll(t, kubernetes.NewForConfigOrDie(config)))
		fixture.Equal(t, "number of events", len(got), len(sent))
	}
}

func TestWatchCopiesTheDataOfAnObjectOnce(t *testing.T) {
	const count, size = 100, 128 << 10
	var sent []watch.Event
	for range count {
		sent = append(sent, watch.Event{Type: watch.Added, Object: secretFilledWith('a', size)})
	}
	client, _, err := newClients(streamingServer(t, kuberuntime.ContentTypeProtobuf, sent))
	fixture.Equal(t, "error", err, nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	watchAll(t, client)
	runtime.ReadMemStats(&after)
	fixture.Equal(t, "copies of the data", (after.TotalAlloc-before.TotalAlloc)/(count*size), 1)
}

func TestCoreGroupSharesTheLimitOnRequests(t *testing.T) {
	client, _, err := newClients(&rest.Config{Host: "127.0.0.1", QPS: 5, Burst: 5})
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "whether the limiter is shared", client.CoreV1().RESTClient().GetRateLimiter() == client.AppsV1().RESTClient().GetRateLimiter(), true)
}
