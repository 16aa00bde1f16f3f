// Package kongtest is a strict stand-in for the certificate endpoints of Kong's
// Admin API: its status and error codes, its paging, and its ways with SNIs.
package kongtest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The collections.
const (
	Certificates = "certificates"
	Authorities  = "ca_certificates"
)

var uuid = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// Entity is a certificate or a CA certificate.
type Entity struct {
	ID      string   `json:"id,omitempty"`
	Cert    string   `json:"cert"`
	Key     string   `json:"key,omitempty"`
	CertAlt string   `json:"cert_alt,omitempty"`
	KeyAlt  string   `json:"key_alt,omitempty"`
	SNIs    []string `json:"snis,omitempty"`
	Tags    []string `json:"tags"`
}

// State is what a test may set up and inspect.
type State struct {
	// Entities is by collection and id.
	Entities map[string]map[string]Entity
	// InUse has the ids that a service refers to.
	InUse  map[string]bool
	Token  string
	DBLess bool
	// Forbidden has the paths that the token may not read, as when it is limited to a workspace.
	Forbidden []string
	// Intercept, if set, answers instead.
	Intercept http.HandlerFunc
	// Writes has "METHOD path" of each request but GET.
	Writes []string
}

// Server is an http.Handler.
type Server struct {
	mu    sync.Mutex
	state State
}

// New returns an empty gateway.
func New() *Server {
	return &Server{state: State{Entities: map[string]map[string]Entity{Certificates: {}, Authorities: {}}, InUse: map[string]bool{}}}
}

// With runs use while no request is served.
func (s *Server) With(use func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(&s.state)
}

// Entities returns a collection.
func (s *Server) Entities(collection string) (entities map[string]Entity) {
	s.With(func(state *State) { entities = maps.Clone(state.Entities[collection]) })
	return entities
}

// Served returns the certificate that is presented for each host.
func (s *Server) Served() map[string]string {
	served := map[string]string{}
	for _, e := range s.Entities(Certificates) {
		for _, host := range e.SNIs {
			served[host] = strings.TrimSpace(e.Cert) + "\n"
		}
	}
	return served
}

// TakeWrites returns the writes since it was last called.
func (s *Server) TakeWrites() (writes []string) {
	s.With(func(state *State) { writes, state.Writes = state.Writes, nil })
	return writes
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var intercept http.HandlerFunc
	var answer reply
	s.With(func(state *State) {
		intercept = state.Intercept
		if intercept == nil {
			answer = state.serve(r)
		}
	})
	if intercept != nil {
		intercept(w, r)
		return
	}
	w.WriteHeader(answer.status)
	if answer.body != nil {
		_ = json.NewEncoder(w).Encode(answer.body)
	}
}

type reply struct {
	status int
	body   any
}

func failure(status, code int, message string) reply {
	return reply{status, map[string]any{"code": code, "message": message}}
}

func (s *State) serve(r *http.Request) reply {
	if r.Method != http.MethodGet {
		s.Writes = append(s.Writes, r.Method+" "+r.URL.Path)
	}
	collection, id, single := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	entity, exists := s.Entities[collection][id]
	switch {
	case r.Header.Get("Kong-Admin-Token") != s.Token:
		return failure(http.StatusUnauthorized, 0, "bad token "+r.Header.Get("Kong-Admin-Token"))
	case slices.Contains(s.Forbidden, "/"+collection):
		return failure(http.StatusForbidden, 0, "no permission")
	case collection == "", collection == "kong":
		database := map[bool]string{false: "postgres", true: "off"}[s.DBLess]
		return reply{http.StatusOK, map[string]any{"configuration": map[string]string{"database": database}}}
	case s.Entities[collection] == nil:
		return failure(http.StatusNotFound, 0, "no such endpoint")
	case !single && r.Method == http.MethodGet:
		return s.page(collection, r)
	case !uuid.MatchString(id):
		return failure(http.StatusBadRequest, 1, "not a UUID")
	case r.Method == http.MethodGet && exists:
		return reply{http.StatusOK, entity}
	case r.Method == http.MethodGet:
		return failure(http.StatusNotFound, 0, "no such entity")
	case s.DBLess:
		return failure(http.StatusMethodNotAllowed, 12, "no database")
	case r.Method == http.MethodPut:
		return s.put(collection, id, r)
	case r.Method == http.MethodDelete:
		return s.delete(collection, id)
	}
	return failure(http.StatusMethodNotAllowed, 0, "no such method")
}

func (s *State) page(collection string, r *http.Request) reply {
	size, err := strconv.Atoi(r.URL.Query().Get("size"))
	if err != nil || size < 1 || size > 1000 {
		return failure(http.StatusBadRequest, 9, "bad size")
	}
	// An offset is opaque, and survives only if it is escaped.
	const opaque = "a+b/c=&"
	after, intact := strings.CutPrefix(r.URL.Query().Get("offset"), opaque)
	if after != "" && !intact {
		return failure(http.StatusBadRequest, 7, "bad offset")
	}
	data := []Entity{}
	for _, id := range slices.Sorted(maps.Keys(s.Entities[collection])) {
		if len(data) == size {
			return reply{http.StatusOK, map[string]any{"data": data, "offset": opaque + data[size-1].ID}}
		}
		if id > after {
			data = append(data, s.Entities[collection][id])
		}
	}
	return reply{http.StatusOK, map[string]any{"data": data, "next": nil}}
}

// put replaces the whole entity, so SNIs and tags that are left out are lost.
func (s *State) put(collection, id string, r *http.Request) reply {
	if r.Header.Get("Content-Type") != "application/json" {
		return failure(http.StatusUnsupportedMediaType, 0, "not JSON")
	}
	var e Entity
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil || !valid(collection, e) {
		return failure(http.StatusBadRequest, 2, fmt.Sprintf("invalid: %+v", e))
	}
	for _, other := range s.Entities[collection] {
		switch {
		case other.ID == id:
		case slices.ContainsFunc(e.SNIs, func(host string) bool { return slices.Contains(other.SNIs, host) }):
			return failure(http.StatusBadRequest, 2, "a host belongs to "+other.ID)
		case collection == Authorities && strings.TrimSpace(other.Cert) == strings.TrimSpace(e.Cert):
			return failure(http.StatusConflict, 5, "same digest as "+other.ID)
		}
	}
	e.ID = id
	slices.Sort(e.SNIs)
	s.Entities[collection][id] = e
	return reply{http.StatusOK, e}
}

func valid(collection string, e Entity) bool {
	if slices.ContainsFunc(e.Tags, func(tag string) bool { return tag == "" || strings.ContainsAny(tag, ",/") }) {
		return false
	}
	if collection == Certificates {
		pair, err := tls.X509KeyPair([]byte(e.Cert), []byte(e.Key))
		return err == nil && validAlternative(pair, e) && len(slices.Compact(slices.Sorted(slices.Values(e.SNIs)))) == len(e.SNIs) &&
			!slices.ContainsFunc(e.SNIs, invalidSNI)
	}
	block, rest := pem.Decode([]byte(e.Cert))
	if block == nil || len(rest) > 0 || e.Key != "" || e.SNIs != nil {
		return false
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	return err == nil && ca.IsCA && time.Now().Before(ca.NotAfter)
}

func validAlternative(pair tls.Certificate, e Entity) bool {
	if e.CertAlt+e.KeyAlt == "" {
		return true
	}
	alternative, err := tls.X509KeyPair([]byte(e.CertAlt), []byte(e.KeyAlt))
	return err == nil && alternative.Leaf.PublicKeyAlgorithm != pair.Leaf.PublicKeyAlgorithm
}

var (
	hostCharacters = regexp.MustCompile(`^[\w.-]+$`)
	// Kong takes any name of digits and dots for an address.
	badHost = regexp.MustCompile(`^[\d.]+$|^\.|\.\.|-\.|-$`)
)

// invalidSNI is what Kong refuses to store. It stores some names that it then never matches.
func invalidSNI(host string) bool {
	rest, leading := strings.CutPrefix(host, "*")
	if leading {
		host = "x" + rest
	} else if rest, trailing := strings.CutSuffix(host, "*"); trailing {
		host = rest + "x"
	}
	return !hostCharacters.MatchString(host) || badHost.MatchString(host)
}

func (s *State) delete(collection, id string) reply {
	switch e := s.Entities[collection][id]; {
	case !s.InUse[id]:
		delete(s.Entities[collection], id)
		return reply{status: http.StatusNoContent}
	case collection == Authorities:
		return failure(http.StatusBadRequest, 19, "still referenced")
	default:
		// The SNIs are deleted first, and stay so.
		e.SNIs = nil
		s.Entities[collection][id] = e
		return failure(http.StatusBadRequest, 4, "still referenced")
	}
}
