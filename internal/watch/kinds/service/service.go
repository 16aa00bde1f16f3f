// Package service watches Services, and keeps what the certificate of one that asks for it depends on.
package service

import (
	"net"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// Service has only its identity unless it has Rules.
type Service struct {
	slim.Identity
	// Rules is nil for a Service that keyferry has nothing to do with.
	Rules                      *dialect.ServiceRules
	ClusterIPs                 []string
	IsHeadless, IsExternalName bool
}

// Watch returns the cache of Services.
func Watch(factory *slim.Factory, dialects dialect.Set) slim.Informers[*Service] {
	resource := slim.NewResource("services", &corev1.Service{}, factory.Client.CoreV1().Services, slim.PageSize)
	return slim.Informers[*Service]{object.Service: slim.Inform(factory, resource, func(raw *corev1.Service) *Service {
		s := &Service{Identity: slim.Identify(corev1.SchemeGroupVersion, object.Service, raw), Rules: dialects.ParseService(&raw.ObjectMeta)}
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
