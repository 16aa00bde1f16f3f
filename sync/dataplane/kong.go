package dataplane

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/workqueue/leader"
)

const (
	// The tags that name an entity's Secret are a stored format.
	namespaceTag = "k8s-namespace:"
	nameTag      = "k8s-name:"

	pageSize    = "100"
	maxBodySize = 32 << 20
)

var (
	collections = map[object.Kind]string{certificateKind: "certificates", caKind: "ca_certificates"}

	errNotFound = errors.New("404 Not Found; check --kong-admin-url")
	errDBLess   = errors.New("it runs without a database, and keyferry needs a database-backed Kong")

	// errorCodes explains Kong's errors. Their own text can quote what was sent.
	errorCodes = map[int]string{
		2:  "it finds the certificate invalid, or a host is taken",
		4:  "a service or upstream still uses it",
		5:  "it has the same CA certificate under another id",
		12: errDBLess.Error(),
		19: "a service or plugin still uses it",
	}
)

// kong is the Admin API of a database-backed Kong.
type kong struct {
	client    *http.Client
	base      *url.URL
	tokenFile string
	tag       string
}

// callTimeout limits each call to the gateway.
const callTimeout = 10 * time.Second

func newKong(c *config.Kong) *kong {
	return &kong{base: c.AdminURL, tag: c.Tag, tokenFile: c.TokenFile, client: &http.Client{
		Transport: leader.Guard(c.Transport),
		Timeout:   callTimeout,
		// A redirect would take the token and the private key elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// kongEntity is a certificate or CA certificate on the wire.
type kongEntity struct {
	ID      string   `json:"id,omitempty"`
	Cert    string   `json:"cert"`
	Key     string   `json:"key,omitempty"`
	CertAlt string   `json:"cert_alt,omitempty"`
	KeyAlt  string   `json:"key_alt,omitempty"`
	SNIs    []host   `json:"snis,omitempty"`
	Tags    []string `json:"tags"`
}

func (k *kong) list(ctx context.Context) ([]*entity, error) {
	if err := k.checkDatabase(ctx); err != nil {
		return nil, err
	}
	certificates, err := k.listAll(ctx, certificateKind)
	if err != nil {
		return nil, err
	}
	cas, err := k.listAll(ctx, caKind)
	return slices.Concat(certificates, cas), err
}

// checkDatabase refuses a DB-less Kong. A token that is limited to a workspace may read only the second address, or neither.
func (k *kong) checkDatabase(ctx context.Context) error {
	for _, address := range []*url.URL{k.base, k.base.JoinPath("kong")} {
		var node struct{ Configuration struct{ Database string } }
		switch err := k.call(ctx, http.MethodGet, address, nil, into(&node)); {
		case errors.Is(err, object.ErrRefused):
		case err == nil && node.Configuration.Database == "off":
			return fmt.Errorf("%w by the gateway: %w", object.ErrRefused, errDBLess)
		default:
			return err
		}
	}
	return nil
}

// listAll does not filter by tag, since others' entities hold hosts and ids too.
func (k *kong) listAll(ctx context.Context, kind object.Kind) ([]*entity, error) {
	var all []*entity
	address, query := k.base.JoinPath(collections[kind]), url.Values{"size": {pageSize}}
	for {
		var page struct {
			Data   []kongEntity
			Offset string
		}
		address.RawQuery = query.Encode()
		if err := k.call(ctx, http.MethodGet, address, nil, into(&page)); err != nil {
			return nil, err
		}
		for _, raw := range page.Data {
			all = append(all, k.read(kind, raw))
		}
		switch page.Offset {
		case "":
			return all, nil
		case query.Get("offset"):
			return nil, errors.New("the gateway sends the same page again and again")
		}
		query.Set("offset", page.Offset)
	}
}

func (k *kong) get(ctx context.Context, ref object.Ref) (*entity, error) {
	var raw kongEntity
	err := k.callEntity(ctx, http.MethodGet, ref, nil, into(&raw))
	if errors.Is(err, errNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return k.read(ref.Kind, raw), nil
}

func (k *kong) put(ctx context.Context, e *entity) error {
	body, err := json.Marshal(kongEntity{
		Cert:    e.certificate.Reveal(),
		Key:     e.key.Reveal(),
		CertAlt: e.alternative.certificate.Reveal(),
		KeyAlt:  e.alternative.key.Reveal(),
		SNIs:    e.hosts, // A PUT without any removes them all.
		Tags:    append([]string{k.tag, namespaceTag + e.secret.Namespace, nameTag + e.secret.Name}, e.otherTags...),
	})
	if err != nil {
		return err
	}
	return k.callEntity(ctx, http.MethodPut, e.ref, body, nil)
}

func (k *kong) delete(ctx context.Context, ref object.Ref) error {
	return k.callEntity(ctx, http.MethodDelete, ref, nil, nil)
}

func (k *kong) read(kind object.Kind, raw kongEntity) *entity {
	e := &entity{
		ref:    object.Ref{Kind: kind, Name: strings.ToLower(raw.ID)},
		tagged: slices.Contains(raw.Tags, k.tag),
		hosts:  slices.Sorted(slices.Values(raw.SNIs)),
	}
	if !e.tagged {
		return e
	}
	e.certificate, e.key, e.secret.Kind = trimmed(raw.Cert), trimmed(raw.Key), object.Secret
	e.alternative = alternative{certificate: object.NewValue(raw.CertAlt), key: object.NewValue(raw.KeyAlt)}
	for _, tag := range raw.Tags {
		if namespace, found := strings.CutPrefix(tag, namespaceTag); found {
			e.secret.Namespace = namespace
		} else if name, found := strings.CutPrefix(tag, nameTag); found {
			e.secret.Name = name
		} else if tag != k.tag {
			e.otherTags = append(e.otherTags, tag)
		}
	}
	return e
}

func trimmed(pem string) object.Value {
	return object.NewValue(strings.TrimSpace(pem))
}

func (k *kong) callEntity(ctx context.Context, method string, ref object.Ref, body []byte, decode decoder) error {
	// Kong takes anything but a UUID for an SNI, and writes to whichever certificate has that.
	if !annotations.IsKongID(ref.Name) {
		return fmt.Errorf("%w: the id is not a UUID", object.ErrRefused)
	}
	return k.call(ctx, method, k.base.JoinPath(collections[ref.Kind], ref.Name), body, decode)
}

type decoder func(body []byte) error

func into[T any](result *T) decoder {
	return func(body []byte) error {
		if json.Unmarshal(body, result) != nil {
			return errors.New("the gateway's answer is not the Admin API's JSON; check --kong-admin-url")
		}
		return nil
	}
}

func (k *kong) call(ctx context.Context, method string, address *url.URL, body []byte, decode decoder) error {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if k.tokenFile != "" {
		// Read each time, so that a rotated token needs no restart.
		token, err := os.ReadFile(k.tokenFile)
		if err != nil {
			return fmt.Errorf("--kong-admin-token-file: %w", err)
		}
		request.Header.Set("Kong-Admin-Token", strings.TrimSpace(string(token)))
	}
	response, err := k.client.Do(request)
	if err != nil {
		return fmt.Errorf("the gateway does not answer: %w", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBodySize))
	switch {
	case err != nil:
		return fmt.Errorf("the gateway's answer broke off: %w", err)
	case response.StatusCode >= http.StatusMultipleChoices:
		return explain(response.StatusCode, answer)
	case decode != nil:
		return decode(answer)
	}
	return nil
}

func explain(status int, answer []byte) error {
	text := fmt.Sprint(status, " ", http.StatusText(status))
	var failure struct{ Code int }
	_ = json.Unmarshal(answer, &failure) // A proxy's answer has no code.
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("the gateway answered %s", text)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w by the gateway with %w", object.ErrRefused, errNotFound)
	case status < http.StatusBadRequest:
		text += "; redirects are not followed, so set --kong-admin-url to the final address"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		text += "; check --kong-admin-token-file"
	case errorCodes[failure.Code] != "":
		text += ": " + errorCodes[failure.Code]
	}
	return fmt.Errorf("%w by the gateway with %s", object.ErrRefused, text)
}
