package cli

import (
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// connectedSecrets returns a client whose server shows each request to see, and then answers that nothing was found.
func connectedSecrets(t *testing.T, see func(*http.Request)) corev1.SecretInterface {
	t.Helper()
	return connectedTo(t, func(w http.ResponseWriter, r *http.Request) {
		see(r)
		w.WriteHeader(http.StatusNotFound)
	}).Secrets("a")
}

func connectedTo(t *testing.T, handler http.HandlerFunc) corev1.CoreV1Interface {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, BearerToken: "token", QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	config.Wrap(leader.Guard)
	config.Wrap(writer.ShortenReplies)
	client, _, err := newClients(config)
	if err != nil {
		t.Fatal(err)
	}
	return client.CoreV1()
}

func TestOnlyReadsUseHTTP2(t *testing.T) {
	requests := make(chan string, 2)
	secrets := connectedSecrets(t, func(r *http.Request) {
		requests <- r.Method + " " + r.Proto + " " + r.Header.Get("Authorization")
	})
	_, _ = secrets.Get(t.Context(), "s", metav1.GetOptions{})
	_ = secrets.Delete(t.Context(), "s", metav1.DeleteOptions{})
	for _, want := range []string{"GET HTTP/2.0 Bearer token", "DELETE HTTP/1.1 Bearer token"} {
		if got := <-requests; got != want {
			t.Errorf("got the request %q, want %q", got, want)
		}
	}
}

func TestTransportsAreNotShared(t *testing.T) {
	for _, tls := range []rest.TLSClientConfig{{}, {Insecure: true}} {
		transports := sets.New(http.DefaultTransport)
		for range 2 {
			split, err := newSplitTransport(&rest.Config{TLSClientConfig: tls})
			fixture.Equal(t, "error", err, nil)
			transports.Insert(split.reads, split.writes)
		}
		fixture.Equal(t, "distinct transports of two clients, and Go's default", transports.Len(), 5)
	}
}

func TestEveryWorkerKeepsItsConnection(t *testing.T) {
	const workers = 32
	addresses, answer := make(chan string), make(chan struct{})
	secrets := connectedSecrets(t, func(r *http.Request) {
		addresses <- r.RemoteAddr
		<-answer
	})
	connections := sets.New[string]()
	for range 2 {
		var writes sync.WaitGroup
		for range workers {
			writes.Go(func() { _ = secrets.Delete(t.Context(), "s", metav1.DeleteOptions{}) })
			connections.Insert(<-addresses)
		}
		for range workers {
			answer <- struct{}{}
		}
		writes.Wait()
	}
	if connections.Len() != workers {
		t.Errorf("two rounds of writes took %d connections, want %d", connections.Len(), workers)
	}
}

func TestFailedReadClosesTheIdleConnectionsOfWrites(t *testing.T) {
	addresses := make(chan string, 1)
	secrets := connectedSecrets(t, func(r *http.Request) {
		if path.Base(r.URL.Path) == "cut" {
			panic(http.ErrAbortHandler)
		}
		addresses <- r.RemoteAddr
	})
	connectionOfWrite := func() string {
		_ = secrets.Delete(t.Context(), "s", metav1.DeleteOptions{})
		return <-addresses
	}
	first := connectionOfWrite()
	if second := connectionOfWrite(); second != first {
		t.Fatalf("the second write came from %s, want the open connection %s", second, first)
	}
	if _, err := secrets.Get(t.Context(), "cut", metav1.GetOptions{}); err == nil {
		t.Fatal("the read that was cut off succeeded")
	}
	if connectionOfWrite() == first {
		t.Error("a write used a connection from before the failure")
	}
}

func TestLittleOfAListArrivesBeforeItIsRead(t *testing.T) {
	sent := make(chan int, 1)
	core := connectedTo(t, func(w http.ResponseWriter, _ *http.Request) {
		// The write is held up once the client's buffer is full.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
		total := 0
		for piece := make([]byte, 64<<10); ; total += len(piece) {
			if _, err := w.Write(piece); err != nil {
				sent <- total
				return
			}
		}
	})
	list, err := core.RESTClient().Get().Resource("secrets").Stream(t.Context())
	fixture.Equal(t, "error", err, nil)
	defer list.Close()
	fixture.AtMost(t, "bytes that the server could send", <-sent, 2<<20)
}
