package dialect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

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
		return
	}
	r.declared.KongSNIs, _ = read(r, Serving, kongSNIsKey, parseSNIs)
	if text, labelled := r.meta.Labels[kongCALabel]; labelled {
		isCA, err := parseBool(text)
		if err != nil {
			r.addProblem(Serving, "the label "+kongCALabel, err)
		}
		r.declared.KongCA = isCA
	}
}

func parseSNIs(text string) ([]string, error) {
	hosts := match.Items(strings.ToLower(text))
	if err := match.CheckSize(hosts, ""); err != nil {
		return nil, err
	}
	for _, host := range hosts {
		if !IsSNI(host) {
			return nil, fmt.Errorf("has %.80q; write host names without port or scheme, with at most one * at either end", host)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts))), nil
}

// IsSNI reports whether Kong takes host as a server name.
func IsSNI(host string) bool {
	if strings.HasPrefix(host, "*") {
		host = "x" + host[1:]
	} else if rest, wildcard := strings.CutSuffix(host, "*"); wildcard {
		host = rest + "x"
	}
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress != nil && match.Objects.Check(host) == nil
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
