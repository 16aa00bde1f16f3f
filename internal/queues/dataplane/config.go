package dataplane

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"k8s.io/client-go/util/cert"

	"github.com/keyferry/keyferry/internal/engine/lease"
	"github.com/keyferry/keyferry/internal/model/match"
)

// callTimeout limits each call to the gateway.
const callTimeout = 10 * time.Second

// Config is what the flags say about the gateway.
type Config struct {
	AdminURL, Tag     string
	TokenFile, CAFile string
	Namespaces        match.List
	IngressClass      string
	// DeletionDelay is how long an unwanted entity waits before it is deleted.
	DeletionDelay time.Duration
	// MaxDeletes is how many entities may be unwanted before they are all held. Zero is no limit.
	MaxDeletes int
	// Transport is nil for the network.
	Transport http.RoundTripper
}

// connect checks the flags, and makes no call.
func (c Config) connect() (*kong, error) {
	base, err := url.Parse(c.AdminURL)
	// The URL is not quoted, since it may hold a password.
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--kong-admin-url must be an http or https URL")
	}
	if c.Tag == "" || strings.ContainsFunc(c.Tag, func(r rune) bool { return r == ',' || r == '/' || !unicode.IsPrint(r) }) {
		return nil, errors.New(`--kong-tag must be the tag that marks this cluster's entities, without "," or "/"`)
	}
	if c.TokenFile != "" {
		if _, err := os.ReadFile(c.TokenFile); err != nil {
			return nil, fmt.Errorf("--kong-admin-token-file: %w", err)
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	if c.CAFile != "" {
		roots, err := cert.NewPool(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--kong-admin-ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &kong{base: base, tag: c.Tag, tokenFile: c.TokenFile, client: &http.Client{
		Transport: lease.Guard(cmp.Or[http.RoundTripper](c.Transport, transport)),
		Timeout:   callTimeout,
		// A redirect would take the token and the private key elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}
