package cli

import (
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

	"github.com/keyferry/keyferry/internal/config"
)

// kongFlags say how to reach Kong. They are no policy flags, which a command may take from a Deployment:
// they name an address and files that are meant for the pod, and any tenant can label a Deployment.
type kongFlags struct {
	adminURL, tag, tokenFile, caFile string
}

// parse checks the flags, and makes no call. It returns nil without --kong-admin-url.
func (k kongFlags) parse() (*config.Kong, error) {
	if k.adminURL == "" {
		return nil, nil
	}
	base, err := url.Parse(k.adminURL)
	// The URL is not quoted, since it may hold a password.
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--kong-admin-url must be an http or https URL")
	}
	if k.tag == "" || strings.ContainsFunc(k.tag, func(r rune) bool { return r == ',' || r == '/' || !unicode.IsPrint(r) }) {
		return nil, errors.New(`--kong-tag must be the tag that marks this cluster's entities, without "," or "/"`)
	}
	if k.tokenFile != "" {
		if _, err := os.ReadFile(k.tokenFile); err != nil {
			return nil, fmt.Errorf("--kong-admin-token-file: %w", err)
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	if k.caFile != "" {
		roots, err := cert.NewPool(k.caFile)
		if err != nil {
			return nil, fmt.Errorf("--kong-admin-ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &config.Kong{AdminURL: base, Tag: k.tag, TokenFile: k.tokenFile, Transport: transport}, nil
}
