// Package services watches Services, and keeps what the certificate of one that asks for it depends on.
package services

import (
	"net"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Service has only its identity unless it has Rules.
type Service struct {
	factory.Identity
	// Rules is nil for a Service that keyferry has nothing to do with.
	Rules                      *annotations.ServiceRules
	ClusterIPs                 []string
	IsHeadless, IsExternalName bool
}

// Watch returns the cache of Services.
func Watch(f *factory.Factory, dialects annotations.Dialects) factory.Informers[*Service] {
	resource := factory.NewResource("services", &corev1.Service{}, f.Client.CoreV1().Services, factory.PageSize)
	return factory.Informers[*Service]{object.Service: factory.Inform(f, resource, func(raw *corev1.Service) *Service {
		s := &Service{Identity: factory.Identify(corev1.SchemeGroupVersion, object.Service, raw), Rules: dialects.ParseService(&raw.ObjectMeta)}
		if s.Rules == nil {
			return s
		}
		s.IsHeadless, s.IsExternalName = raw.Spec.ClusterIP == corev1.ClusterIPNone, raw.Spec.Type == corev1.ServiceTypeExternalName
		for _, text := range raw.Spec.ClusterIPs {
			if ip := net.ParseIP(text); ip != nil {
				s.ClusterIPs = append(s.ClusterIPs, ip.String())
			}
		}
		return s
	})}
}
