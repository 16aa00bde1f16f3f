package annotations

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	kongCALabel       = "konghq.com/ca-cert"
	kongClientCertKey = "konghq.com/client-cert"
	ingressClassKey   = "kubernetes.io/ingress.class"
)

func readKong(r *reader) {
	if r.self.Kind != object.Secret {
		if _, labelled := r.meta.Labels[kongCALabel]; labelled {
			r.addUnsupportedUse("", "uploading a CA from a ConfigMap ("+kongCALabel+")", "put it in a Secret")
		}
		return
	}
	r.declared.KongSNIs, _ = read(r, Serving, kongSNIsKey, parseSNIs)
	if text, labelled := r.meta.Labels[kongCALabel]; labelled {
		isCA, err := parseBool(text)
		if err != nil {
			r.addLabelProblem(Serving, kongCALabel, err)
		}
		r.declared.KongCA = isCA
	}
}

// uuid is the form of an id in Kong.
var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsKongID reports whether text has that form.
func IsKongID(text string) bool {
	return uuid.MatchString(text)
}

// ParseSecret is Parse, and also reads the one rule that is written in a Secret's data.
func (p Parser) ParseSecret(secret *corev1.Secret) *Rules {
	rules := p.Parse(object.Secret, &secret.ObjectMeta)
	if p.Owns(secret) {
		return rules.asOwned()
	}
	if secret.Type == object.HistoryType {
		return rules.asHistory(&secret.ObjectMeta)
	}
	if !rules.KongCA {
		return rules
	}
	if id := string(bytes.ToLower(bytes.TrimSpace(secret.Data["id"]))); IsKongID(id) {
		rules.KongCAID = id
	}
	return rules
}

func parseSNIs(text string) ([]string, error) {
	hosts := match.Items(strings.ToLower(text))
	if err := match.CheckSize(hosts, ""); err != nil {
		return nil, err
	}
	for _, host := range hosts {
		if !IsSNI(host) {
			return nil, fmt.Errorf("has %.80q; write host names, and no IP addresses, without port or scheme, such as app.example.com, *.example.com or app.example.*", host)
		}
	}
	return slices.Clone(slices.Compact(slices.Sorted(slices.Values(hosts)))), nil
}

// hostName is a name that Kong accepts and that a client can send.
var hostName = regexp.MustCompile(`^([a-z0-9_-]*[a-z0-9_]\.)*[a-z0-9_-]*[a-z0-9_]$`)

// IsSNI reports whether Kong takes host as a server name, and would ever match it.
func IsSNI(host string) bool {
	if host == "*" {
		return true
	}
	if len(host) > validation.DNS1123SubdomainMaxLength {
		return false
	}
	// Kong looks a wildcard up by replacing the first of three or more labels, or the last.
	if domain, wildcard := strings.CutPrefix(host, "*."); wildcard {
		return hostName.MatchString(domain) && strings.Contains(domain, ".")
	}
	if prefix, wildcard := strings.CutSuffix(host, ".*"); wildcard {
		return hostName.MatchString(prefix)
	}
	// It takes any name of digits and dots for an IP address.
	return hostName.MatchString(host) && strings.Trim(host, "0123456789.") != ""
}

// IngressClass is the class that an Ingress asks for. The annotation wins over the field.
func IngressClass(ingress *networkingv1.Ingress) string {
	field := cmp.Or(ingress.Spec.IngressClassName, new(string))
	return cmp.Or(strings.TrimSpace(ingress.Annotations[ingressClassKey]), *field)
}

// ClientCertificate names the Secret that Kong presents to a Service, if any.
func ClientCertificate(service *corev1.Service) string {
	return strings.TrimSpace(service.Annotations[kongClientCertKey])
}
