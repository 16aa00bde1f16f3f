package dataplane

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
)

// claims is who has and who asks for something that only one entity can have: a host or a CA's id.
type claims struct {
	// current is the entity that has it now, or nil.
	current   *entity
	claimants *claimants
	// kind is the kind of entity that a claimant must be usable as.
	kind object.Kind
}

func (f *feeder) hostClaims(h host) claims {
	asking := f.claimantsOf(h.ref(), func() []object.Ref { return f.secretsAskingFor(h) })
	return claims{current: f.mirror.withHost(h), claimants: asking, kind: certificateKind}
}

func (f *feeder) caClaims(id object.Ref) claims {
	asking := f.claimantsOf(id, func() []object.Ref { return refsOf(f.secretsByCAID.Get(id)) })
	return claims{current: f.mirror.withID(id), claimants: asking, kind: caKind}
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
	cached, unknown := f.secrets.LookupAlive(ref)
	switch {
	case cached == nil:
		return unknown != nil, nil
	case f.whyFrozen(cached) != nil, c.claimants.all.Has(ref):
		return true, nil
	case c.kind != caKind || !cached.Rules.KongCA:
		return false, nil
	}
	// While a Secret is not usable, its last good CA certificate stays.
	isUsable, err := f.isUsableAs(ctx, caKind, cached)
	return err == nil && !isUsable, err
}

// oldestClaimant returns the oldest Secret that asks for the host or id and could be given it, or nil.
func (f *feeder) oldestClaimant(ctx context.Context, c claims) (*informers.Object, error) {
	for i := c.claimants.unusable.Load(); i < int64(len(c.claimants.candidates)); i++ {
		if secret := f.secrets.Alive(c.claimants.candidates[i]); secret != nil && !secret.HasTooManyFields() {
			isUsable, err := f.isUsableAs(ctx, c.kind, secret)
			if err != nil {
				return nil, err
			}
			if isUsable {
				return secret, nil
			}
		}
		c.claimants.unusable.Store(i + 1)
	}
	return nil, nil
}
