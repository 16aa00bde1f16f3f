//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

// meddler handles a request in the API server's place, and may pass it on.
type meddler func(w http.ResponseWriter, r *http.Request, server http.Handler)

// proxy stands between the daemon and the API server.
type proxy struct {
	net.Listener
	access  cluster.Access
	meddler atomic.Pointer[meddler]
	// epoch is the number of times that the connections were silenced.
	epoch atomic.Int32

	mu      sync.Mutex
	watches []context.CancelFunc
}

func (e *env) newProxy() *proxy {
	e.T.Helper()
	upstream, err := url.Parse(e.Keyferry.Config.Host)
	e.Must(err)
	quiet := log.New(io.Discard, "", 0)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.FlushInterval, forward.ErrorLog = -1, quiet
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(e.Keyferry.Config))
	e.Must(err)

	p := &proxy{}
	p.meddle(nil)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Over HTTP/1.1, a server notices that its client has gone only after it has read the body.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if isWatch(r) {
			p.mu.Lock()
			p.watches = append(p.watches, cancel)
			p.mu.Unlock()
		}
		(*p.meddler.Load())(w, r.WithContext(ctx), forward)
	}))
	p.Listener, server.Listener, server.EnableHTTP2, server.Config.ErrorLog = server.Listener, p, true, quiet
	server.StartTLS()
	e.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.access, err = e.KeyferryThrough(server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	e.Must(err)
	return p
}

func isWatch(r *http.Request) bool {
	return r.URL.Query().Get("watch") == "true"
}

// meddle puts m in charge of every request from now on. With nil they all pass.
func (p *proxy) meddle(m meddler) {
	if m == nil {
		m = func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }
	}
	p.meddler.Store(&m)
}

// cutWatches ends the open watches.
func (p *proxy) cutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cancel := range p.watches {
		cancel()
	}
	p.watches = nil
}

// Accept returns a connection that swallows all traffic, and stays open, once the epoch has moved on.
func (p *proxy) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	epoch := p.epoch.Load()
	return silenceable{conn, func() bool { return p.epoch.Load() != epoch }}, err
}

type silenceable struct {
	net.Conn
	silent func() bool
}

func (c silenceable) Read(b []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(b); err != nil || !c.silent() {
			return n, err
		}
	}
}

func (c silenceable) Write(b []byte) (int, error) {
	if c.silent() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}
