package informers

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

// Referrer is an Ingress, Service or Gateway, reduced to the Secrets that it names.
type Referrer struct {
	identity
	// Hosts has an entry for each Secret, with the hosts that it is named for.
	Hosts map[object.Ref][]string
}

func (r *Referrer) refer(secret string, hosts ...string) {
	if secret == "" {
		return
	}
	if r.Hosts == nil {
		r.Hosts = map[object.Ref][]string{}
	}
	ref := object.Ref{Kind: object.Secret, Namespace: r.Namespace, Name: secret}
	r.Hosts[ref] = append(r.Hosts[ref], hosts...)
}

// Referrers returns the cache of all that can ask a gateway of that class for a certificate.
func (c *Caches) Referrers(class string) Cache[*Referrer] {
	ingresses := resourceOf("ingresses", &networkingv1.Ingress{}, c.client.NetworkingV1().Ingresses(""), pageSize)
	services := resourceOf("services", &corev1.Service{}, c.client.CoreV1().Services(""), pageSize)
	return Cache[*Referrer]{
		object.Ingress: inform(c, ingresses, gatewayClass(class).slimIngress),
		object.Service: inform(c, services, slimService),
		object.Gateway: inform(c, c.optionalResource(object.Gateways), gatewayClass(class).slimGateway),
	}
}

type gatewayClass string

func (class gatewayClass) slimIngress(ingress *networkingv1.Ingress) *Referrer {
	referrer := &Referrer{identity: identify(object.Ingress, ingress)}
	if dialect.IngressClass(ingress) == string(class) {
		for _, tls := range ingress.Spec.TLS {
			referrer.refer(tls.SecretName, tls.Hosts...)
		}
	}
	return referrer
}

func slimService(service *corev1.Service) *Referrer {
	referrer := &Referrer{identity: identify(object.Service, service)}
	referrer.refer(dialect.ClientCertificate(service))
	return referrer
}

// gateway is the part of a Gateway that names certificates.
type gateway struct {
	Spec struct {
		Class     gatewayClass `json:"gatewayClassName"`
		Listeners []struct {
			Hostname string `json:"hostname"`
			TLS      struct {
				Mode            string `json:"mode"`
				CertificateRefs []struct {
					Group     string      `json:"group"`
					Kind      object.Kind `json:"kind"`
					Namespace string      `json:"namespace"`
					Name      string      `json:"name"`
				} `json:"certificateRefs"`
			} `json:"tls"`
		} `json:"listeners"`
	} `json:"spec"`
}

func (class gatewayClass) slimGateway(raw *unstructured.Unstructured) *Referrer {
	referrer := &Referrer{identity: identify(object.Gateway, raw)}
	var g gateway
	// The API's schema has checked these types.
	if runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &g) != nil || g.Spec.Class != class {
		return referrer
	}
	for _, listener := range g.Spec.Listeners {
		var hosts []string
		if listener.Hostname != "" {
			hosts = []string{listener.Hostname}
		}
		for _, ref := range listener.TLS.CertificateRefs {
			isSecret := (ref.Group == "" || ref.Group == "core") && cmp.Or(ref.Kind, object.Secret) == object.Secret
			if isSecret && cmp.Or(ref.Namespace, referrer.Namespace) == referrer.Namespace && listener.TLS.Mode != "Passthrough" {
				referrer.refer(ref.Name, hosts...)
			}
		}
	}
	return referrer
}
