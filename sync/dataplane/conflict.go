package dataplane

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/loaded"
)

// claims is who has and who asks for something that only one entity can have: a host or a CA's id.
type claims struct {
	// current is the entity that has it now, or nil.
	current *entity
	// claimants are the Secrets, existing or not, that ask for it.
	claimants []object.Ref
	// kind is the kind of entity that a claimant must be usable as.
	kind object.Kind
}

func (f *feeder) hostClaims(h host) claims {
	return claims{current: f.mirror.withHost(h), claimants: f.secretsAskingFor(h), kind: certificateKind}
}

func (f *feeder) caClaims(id object.Ref) claims {
	return claims{current: f.mirror.withID(id), claimants: refsOf(f.secretsByCAID.Get(id)), kind: caKind}
}

// conflictOver applies the rule that a host or id stays with the Secret that has it, and else goes to the oldest that asks.
func (f *feeder) conflictOver(ctx context.Context, c claims, secret *informers.Object) (conflict, error) {
	result := conflict{current: c.current}
	if current := c.current; current != nil {
		if !current.tagged || current.secret == secret.Ref() || current.ref == certificateRef(secret) {
			return result, nil
		}
		keeps, err := f.keeps(ctx, current.secret, c)
		if keeps || err != nil {
			result.winner = current.secret
			return result, err
		}
	}
	oldest, err := f.oldestClaimant(ctx, c)
	if oldest != nil && oldest.Ref() != secret.Ref() {
		result.winner = oldest.Ref()
	}
	return result, err
}

// keeps reports whether the Secret whose entity has the host or id is going to keep it.
func (f *feeder) keeps(ctx context.Context, ref object.Ref, c claims) (bool, error) {
	cached := f.secrets.Alive(ref)
	switch {
	case cached == nil:
		return false, nil
	case f.whyFrozen(cached) != nil, slices.Contains(c.claimants, ref):
		return true, nil
	case c.kind != caKind || !cached.Rules.KongCA:
		return false, nil
	}
	// While a Secret is not usable, its last good CA certificate stays.
	secret, err := loaded.Of(ctx, f.secrets, cached)
	return err == nil && !isUsableAs(caKind, secret), err
}

// oldestClaimant returns the oldest Secret that asks for the host or id and could be given it, or nil.
func (f *feeder) oldestClaimant(ctx context.Context, c claims) (*loaded.Object, error) {
	var usable []*loaded.Object
	for _, claimant := range c.claimants {
		cached := f.secrets.Alive(claimant)
		if cached == nil || f.whyFrozen(cached) != nil {
			continue
		}
		secret, err := loaded.Of(ctx, f.secrets, cached)
		if err != nil {
			return nil, err
		}
		if isUsableAs(c.kind, secret) {
			usable = append(usable, secret)
		}
	}
	if len(usable) == 0 {
		return nil, nil
	}
	return slices.MinFunc(usable, loaded.ByAge), nil
}
