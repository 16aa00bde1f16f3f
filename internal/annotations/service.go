package annotations

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// ServiceRules is what keyferry acts on for a Service.
type ServiceRules struct {
	// Secret is the name of the one for its certificate. It is empty unless a valid annotation in an enabled dialect asks for one.
	Secret string
	// IsForClients adds client authentication to the certificate.
	IsForClients bool
	// SendsSigner has tls.crt end with the CA's certificate, as on OpenShift, where some clients take that file as their trust.
	SendsSigner bool
	Diagnostics
}

// ParseService reads the rules of a Service. It returns nil for one that keyferry has nothing to do with.
func (s Dialects) ParseService(meta *metav1.ObjectMeta) *ServiceRules {
	openShiftKey, asksOpenShift := firstOf(meta, openShiftServingCertKeys)
	if !usesAnyDialect(object.Service, meta) && !asksOpenShift {
		return nil
	}
	r := newReader(object.Service, meta)
	r.checkKeys()
	var names []string
	var askedIn []Dialect
	ask := func(name string, isAsked bool) {
		if isAsked {
			r.addUse()
		}
		if isAsked && s.Has(r.dialect) {
			names, askedIn = append(names, strings.Clone(name)), append(askedIn, r.dialect)
		}
	}
	ask(read(r, Issuing, servingCertKey, parseSecretName))
	r.dialect = syn
	ask(readSynServingCert(r))
	r.dialect = openShift
	ask(read(r, Issuing, openShiftKey, parseName(match.Objects)))

	r.dialect = native
	isForClients, hasUsages := read(r, Issuing, servingCertUsagesKey, nonEmpty(parseUsages))
	if !hasUsages {
		// Syn's certificates have no extended key usage, so they serve a client too.
		isForClients = slices.Contains(askedIn, syn)
	}
	if !r.has(servingCertKey) && len(r.messages.used) == 0 {
		r.addIneffective(servingCertUsagesKey, "without "+servingCertKey)
	}
	names = slices.Compact(names)
	if len(names) > 1 {
		r.record(Issuing, &Problem{Text: fmt.Sprintf("the Service asks for two Secrets, %s and %s; remove one annotation", names[0], names[1])})
	}
	rules := &ServiceRules{IsForClients: isForClients, SendsSigner: slices.Contains(askedIn, openShift), Diagnostics: Diagnostics{messages: r.messages, enabled: s}}
	if len(names) > 0 && rules.Err(Issuing) == nil {
		rules.Secret = names[0]
	}
	return rules
}

func parseUsages(text string) (isForClients bool, err error) {
	usages := sets.New(match.Items(strings.ToLower(text))...)
	if !usages.Has("server") || !sets.New("server", "client").IsSuperset(usages) {
		return false, fmt.Errorf(`is %.80q; write "server" or "server,client"`, text)
	}
	return usages.Has("client"), nil
}

func parseSecretName(text string) (string, error) {
	if _, err := parseBool(text); err == nil {
		return "", fmt.Errorf("is %.80q, but it takes the name of the Secret to create, such as web-tls", text)
	}
	return parseName(match.Objects)(text)
}

func readSynServingCert(r *reader) (name string, isAsked bool) {
	text, isLabelled := r.meta.Labels[synServingCertLabel]
	if !isLabelled {
		return "", false
	}
	name, err := parseName(match.Objects)(text)
	if err != nil {
		r.addLabelProblem(Issuing, synServingCertLabel, err)
	}
	return name, err == nil
}

// ByIssuing puts a Service's certificate into its Secret.
var ByIssuing = Method{Name: "serving certificate", Activity: Issuing}

// Issued is the mark on a Secret that holds a Service's certificate.
type Issued struct {
	Service, ca object.Ref
}

func readIssuedMark(r *reader) {
	if !r.parser.Issues || r.self.Kind != object.Secret {
		return
	}
	service, err := parsePath(object.Service, "")(r.meta.Annotations[issuedForMark])
	if err == nil && service.Namespace == r.self.Namespace {
		r.declared.issued = &Issued{Service: service, ca: r.parser.ServiceCA}
	}
}

// Issued returns nil unless keyferry has issued the Secret, and still renews it.
func (r *Rules) Issued() *Issued {
	if r.IsCopy() {
		return nil
	}
	return r.issued
}

func (r *Rules) fillByIssuing() *Fill {
	if r.Issued() == nil {
		return nil
	}
	return &Fill{
		Method: ByIssuing, Keys: []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, object.CAKey},
		Links: []Link{{Source: r.issued.ca, Key: corev1.TLSCertKey, Consent: OfOperator}},
	}
}

// MarkIssued sets the mark on editable content. The zero Ref removes it.
func MarkIssued(content object.Content, service object.Ref) {
	setMark(content, issuedForMark, service.Path(), service != object.Ref{})
}
