package ingresses

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// gateway is the part of a Gateway that names certificates.
type gateway struct {
	Spec struct {
		Class            gatewayClass `json:"gatewayClassName"`
		Listeners        []listener   `json:"listeners"`
		AllowedListeners struct {
			Namespaces struct {
				From string `json:"from"`
			} `json:"namespaces"`
		} `json:"allowedListeners"`
	} `json:"spec"`
}

type listener struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname"`
	TLS      struct {
		Mode            string           `json:"mode"`
		CertificateRefs []certificateRef `json:"certificateRefs"`
	} `json:"tls"`
}

type certificateRef struct {
	Group     string      `json:"group"`
	Kind      object.Kind `json:"kind"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
}

func (ref certificateRef) isSecretIn(namespace string) bool {
	return (ref.Group == "" || ref.Group == "core") && cmp.Or(ref.Kind, object.Secret) == object.Secret && cmp.Or(ref.Namespace, namespace) == namespace
}

func (class gatewayClass) slimGateway(raw *unstructured.Unstructured) *Referrer {
	referrer := &Referrer{Identity: factory.Identify(gateways.GroupVersion(), object.Gateway, raw)}
	var g gateway
	// The API's schema has checked these types.
	if runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &g) != nil || g.Spec.Class != class {
		return referrer
	}
	for _, l := range g.Spec.Listeners {
		if l.TLS.Mode != "Passthrough" {
			referrer.follow(l)
		}
	}
	if from := g.Spec.AllowedListeners.Namespaces.From; from != "" && from != "None" {
		referrer.NotFollowed = append(referrer.NotFollowed, "the certificates of ListenerSets are not followed; annotate their Secrets with keyferry.io/kong-snis")
	}
	return referrer
}

// follow takes the listener's first Secret, because in Kong only one certificate can have its host.
func (r *Referrer) follow(l listener) {
	var hosts []string
	if l.Hostname != "" {
		hosts = []string{l.Hostname}
	}
	followed := false
	for _, ref := range l.TLS.CertificateRefs {
		switch {
		case !ref.isSecretIn(r.Namespace):
			r.NotFollowed = append(r.NotFollowed, fmt.Sprintf("the certificate %q of listener %q is not followed, because it is not a Secret in this namespace", ref.Name, l.Name))
		case followed:
			r.NotFollowed = append(r.NotFollowed, fmt.Sprintf("the certificate %q of listener %q is not followed, because only one can have the host; set it as cert_alt in Kong", ref.Name, l.Name))
		default:
			r.refer(ref.Name, hosts...)
			followed = true
		}
	}
}
