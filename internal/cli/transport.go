package cli

import (
	"net"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// dialTimeout is client-go's default.
	dialTimeout = 30 * time.Second
	// idleWriteConnections is enough for the workers of four busy queues. client-go keeps 25, which is too few for one.
	idleWriteConnections = 128
	// idleWriteTimeout ends before the API server's, or a usual load balancer's, which could close a connection under a write.
	idleWriteTimeout = 30 * time.Second
	// writeBufferSize is that of a TLS record, so that a usual write takes one system call.
	writeBufferSize = 16 << 10
	// watchBufferSize is how much of a list may have arrived and wait to be decoded. It is half of Go's default, and allows 100 MB/s at a round trip of 20 ms.
	watchBufferSize = 2 << 20
)

// splitTransport sends writes over HTTP/1.1, which costs both ends less than HTTP/2. Reads stay
// on the one HTTP/2 connection, so that a probe finds out whether the watches are alive.
type splitTransport struct {
	reads, writes http.RoundTripper
}

func newSplitTransport(config *rest.Config) (splitTransport, error) {
	config = rest.CopyConfig(config)
	// With a dialer, client-go makes new transports. Without, it may return a transport that is in use, even Go's default, which tune must not change.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	reads, err := rest.TransportFor(config)
	if err != nil {
		return splitTransport{}, err
	}
	config.NextProtos = []string{"http/1.1"}
	writes, err := rest.TransportFor(config)
	if err != nil {
		return splitTransport{}, err
	}
	tune(reads, func(t *http.Transport) { t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: watchBufferSize} })
	tune(writes, func(t *http.Transport) {
		t.MaxIdleConnsPerHost, t.IdleConnTimeout, t.WriteBufferSize = idleWriteConnections, idleWriteTimeout, writeBufferSize
	})
	return splitTransport{reads: reads, writes: writes}, nil
}

// tune sets what rest.Config has no field for. A transport of our own would not follow a rotation of the cluster's CA.
func tune(roundTripper http.RoundTripper, set func(*http.Transport)) {
	switch t := roundTripper.(type) {
	case utilnet.RoundTripperWrapper:
		tune(t.WrappedRoundTripper(), set)
	case *http.Transport:
		set(t)
	}
}

func (t splitTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := t.writes
	if request.Method == http.MethodGet {
		next = t.reads
	}
	response, err := next.RoundTrip(request)
	if err != nil {
		// The server may have gone silent, and HTTP/1.1 has no ping that would tell.
		utilnet.CloseIdleConnectionsFor(t.writes)
	}
	return response, err
}
