// Package ingresses watches the Ingresses, Services and Gateways that name certificates for a gateway.
package ingresses

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

var gateways = object.Gateway.Resource().API()

// Referrer is an Ingress, Service or Gateway, reduced to the Secrets that it names.
type Referrer struct {
	factory.Identity
	// Hosts has an entry for each Secret, with the hosts that it is named for.
	Hosts map[object.Ref][]string
	// NotFollowed describes the references that keyferry passes over.
	NotFollowed []string
	// HasTooManyHosts says that the object is past MaxHosts. The fields above are empty then.
	HasTooManyHosts bool
}

// MaxHosts bounds the hosts and Secrets that one object names. Each costs far more in memory than in etcd.
const MaxHosts = 2000

// limited wraps a slimming function, so that an object past MaxHosts keeps only its identity.
func limited[Raw any](toReferrer func(Raw) *Referrer) func(Raw) *Referrer {
	return func(raw Raw) *Referrer {
		r := toReferrer(raw)
		count := len(r.Hosts)
		for _, hosts := range r.Hosts {
			count += len(hosts)
		}
		if count > MaxHosts {
			return &Referrer{Identity: r.Identity, HasTooManyHosts: true}
		}
		return r
	}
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

// Watch returns the cache of all objects that can ask a gateway of that class for a certificate.
func Watch(f *factory.Factory, class string) factory.Informers[*Referrer] {
	ingresses := factory.NewResource("ingresses", &networkingv1.Ingress{}, f.Client.NetworkingV1().Ingresses, factory.PageSize)
	services := factory.NewResource("services", &corev1.Service{}, f.Client.CoreV1().Services, factory.PageSize)
	return factory.Informers[*Referrer]{
		object.Ingress: factory.Inform(f, ingresses, limited(gatewayClass(class).slimIngress)),
		object.Service: factory.Inform(f, services, limited(slimService)),
		object.Gateway: factory.Inform(f, f.OptionalResource(gateways).ConfirmingAbsence(), limited(gatewayClass(class).slimGateway)),
	}
}

type gatewayClass string

func (class gatewayClass) slimIngress(ingress *networkingv1.Ingress) *Referrer {
	referrer := &Referrer{Identity: factory.Identify(networkingv1.SchemeGroupVersion, object.Ingress, ingress)}
	if annotations.IngressClass(ingress) == string(class) {
		for _, tls := range ingress.Spec.TLS {
			referrer.refer(tls.SecretName, tls.Hosts...)
		}
	}
	return referrer
}

func slimService(service *corev1.Service) *Referrer {
	referrer := &Referrer{Identity: factory.Identify(corev1.SchemeGroupVersion, object.Service, service)}
	referrer.refer(annotations.ClientCertificate(service))
	return referrer
}
