package dataplane

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// The kinds in the gateway, as Warnings and the status report name them.
const (
	gatewayKind     object.Kind = "KongGateway"
	certificateKind object.Kind = "KongCertificate"
	caKind          object.Kind = "KongCACertificate"
	hostKind        object.Kind = "KongSNI"
)

// gateway is all that the sync function needs of a data plane.
type gateway interface {
	list(ctx context.Context) ([]*entity, error)
	// get returns nil for an entity that does not exist.
	get(ctx context.Context, ref object.Ref) (*entity, error)
	put(ctx context.Context, e *entity) error
	delete(ctx context.Context, ref object.Ref) error
}

// host is a server name. Only one certificate in the gateway can have it.
type host string

func (h host) String() string {
	return string(h)
}

// ref names the host in a Warning.
func (h host) ref() object.Ref {
	return object.Ref{Kind: hostKind, Name: string(h)}
}

func toHosts(names []string) []host {
	hosts := make([]host, len(names))
	for i, name := range names {
		hosts[i] = host(name)
	}
	return hosts
}

// entity is a certificate or a CA certificate in the gateway.
type entity struct {
	// ref has the entity's id as its name.
	ref object.Ref
	// tagged says that it has this cluster's tag. Of other entities only the hosts are known.
	tagged bool
	// secret is the Secret that it was made from. It has no name if the tags give none.
	secret           object.Ref
	hosts            []host // sorted
	certificate, key object.Value
	// mistagged says that its tags name another Secret than its id does.
	mistagged bool
	// otherTags and alternative were set by others, and are kept when it is written.
	otherTags   []string
	alternative alternative
}

// alternative is a second certificate with another type of key, which Kong serves to the clients that prefer it.
type alternative struct {
	certificate, key object.Value
}

// fitsBeside reports whether Kong would accept the alternative together with that certificate.
func (a alternative) fitsBeside(certificate object.Value) bool {
	first, second := certs.Salvage(certificate.Reveal()).Parsed(), certs.Salvage(a.certificate.Reveal()).Parsed()
	return len(first) == 0 || len(second) == 0 || first[0].PublicKeyAlgorithm != second[0].PublicKeyAlgorithm
}

func (e *entity) sameAs(other *entity) bool {
	return other != nil && !other.mistagged && e.secret == other.secret && e.certificate == other.certificate && e.key == other.key &&
		slices.Equal(e.hosts, other.hosts)
}
