package dataplane

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/internal/object"
)

// gateway is all that the sync function needs of a data plane.
type gateway interface {
	list(ctx context.Context) ([]*entity, error)
	// get returns nil for an entity that does not exist.
	get(ctx context.Context, ref object.Ref) (*entity, error)
	put(ctx context.Context, e *entity) error
	delete(ctx context.Context, ref object.Ref) error
}

// entity is a certificate or a CA certificate in the gateway.
type entity struct {
	ref object.Ref
	// tagged says that it is this cluster's. Of the others only the hosts are known.
	tagged bool
	// owner is the Secret that it was made from. It has no name if the tags give none.
	owner            object.Ref
	hosts            []string // sorted
	certificate, key object.Value
	// otherTags are kept when it is written.
	otherTags []string
}

func (e *entity) sameAs(other *entity) bool {
	return other != nil && e.owner == other.owner && e.certificate == other.certificate && e.key == other.key &&
		slices.Equal(e.hosts, other.hosts)
}

func hostRef(host string) object.Ref {
	return object.Ref{Kind: object.KongSNI, Name: host}
}

// names returns what the entity holds: its id and its hosts.
func (e *entity) names() []object.Ref {
	names := []object.Ref{e.ref}
	for _, host := range e.hosts {
		names = append(names, hostRef(host))
	}
	return names
}
