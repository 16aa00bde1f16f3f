package dataplane

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// situation is all that bears on one Secret's entities.
type situation struct {
	subject   plan.Subject
	referrers []*informers.Referrer
	exists    bool
	// frozen says why the Secret's entities stay as they are.
	frozen *plan.Finding
	// secret is set only if the gateway needs it.
	secret *informers.Object
	// asCertificate says that it is needed as a certificate, for these hosts.
	asCertificate bool
	hosts         []string
	// owned is what the gateway has of it, less what another Secret is about to take over.
	owned []*entity
	// contests has the ids and hosts that the Secret asks for.
	contests map[object.Ref]contest
}

// contest is who else has, or has a better claim to, an id or a host.
type contest struct {
	holder *entity
	// winner is another Secret that keeps or gets it.
	winner object.Ref
}

func (f *feeder) observe(ctx context.Context, ref object.Ref) (situation, error) {
	s := situation{subject: plan.Subject{Ref: ref}, referrers: f.referrers.Referrers(ref), contests: map[object.Ref]contest{}}
	for _, e := range f.mirror.ownedBy(ref) {
		inherited, err := f.hasHeir(ctx, e)
		if err != nil {
			return s, err
		}
		if !inherited {
			s.owned = append(s.owned, e)
		}
	}
	cached := f.secrets.Alive(ref)
	if cached == nil {
		if !f.namespaces.Matches(ref.Namespace) {
			s.referrers = nil // the Secret would not help them
		}
		return s, nil
	}
	s.subject, s.exists, s.frozen = plan.About(cached), true, f.freeze(cached)
	s.asCertificate = len(s.referrers)+len(cached.Rules.KongSNIs) > 0
	if s.frozen != nil || !s.asCertificate && !cached.Rules.KongCA {
		return s, nil
	}

	var err error
	if s.secret, err = f.secrets.Load(ctx, ref); s.secret == nil {
		s.exists = false
		return s, err
	}
	s.hosts = slices.Clone(cached.Rules.KongSNIs)
	for _, referrer := range s.referrers {
		s.hosts = append(s.hosts, referrer.Hosts[ref]...)
	}
	slices.Sort(s.hosts)
	s.hosts = slices.Compact(s.hosts)

	for _, name := range append((&entity{ref: certificateRef(s.secret), hosts: s.hosts}).names(), caRef(s.secret)) {
		if s.contests[name], err = f.contest(ctx, name, s.secret); err != nil {
			return s, err
		}
	}
	return s, nil
}

// freeze says why nothing of a Secret may change in the gateway, if that is so.
func (f *feeder) freeze(secret *informers.Object) *plan.Finding {
	subject := plan.About(secret)
	if err := secret.Rules.Invalid(dialect.Serving); err != nil {
		return new(subject.Invalid(err))
	}
	// Flags never delete.
	if needed := len(indexOffer(secret))+len(f.referrers.Referrers(secret.Ref())) > 0; needed && !f.namespaces.Matches(secret.Namespace) {
		return new(subject.Warning(plan.PushRefused, "namespace %s may not feed the gateway; add it to --kong-namespaces", secret.Namespace).
			AsNote(len(f.mirror.ownedBy(secret.Ref())) == 0))
	}
	return nil
}

// contest applies the rule that a name stays with its holder, and else goes to the oldest Secret.
func (f *feeder) contest(ctx context.Context, name object.Ref, secret *informers.Object) (contest, error) {
	c := contest{holder: f.mirror.holder(name)}
	if name.Kind == object.KongCertificate {
		return c, nil // a Secret's UID is nobody else's
	}
	if holder := c.holder; holder != nil {
		if !holder.tagged || holder.owner == secret.Ref() || holder.ref == certificateRef(secret) {
			return c, nil
		}
		if f.holdsOn(holder.owner, name) {
			c.winner = holder.owner
			return c, nil
		}
	}
	oldest, err := f.oldestClaimant(ctx, name)
	if oldest != nil && oldest.Ref() != secret.Ref() {
		c.winner = oldest.Ref()
	}
	return c, err
}

// holdsOn reports whether a Secret's entity is going to keep a name that it has.
func (f *feeder) holdsOn(owner, name object.Ref) bool {
	secret := f.secrets.Alive(owner)
	if secret == nil {
		return false
	}
	if name.Kind == object.KongCA && secret.Rules.KongCA {
		if _, err := authorityOf(secret); err != nil {
			return true // the last good one stays
		}
	}
	return f.freeze(secret) != nil || slices.Contains(f.claimants(name), owner)
}

// oldestClaimant returns the oldest Secret that asks for a name and could be given it, or nil.
func (f *feeder) oldestClaimant(ctx context.Context, name object.Ref) (*informers.Object, error) {
	var able []*informers.Object
	for _, claimant := range f.claimants(name) {
		if cached := f.secrets.Alive(claimant); cached == nil || f.freeze(cached) != nil {
			continue
		}
		secret, err := f.secrets.Load(ctx, claimant)
		if err != nil {
			return nil, err
		}
		if secret != nil && usableFor(name, secret) {
			able = append(able, secret)
		}
	}
	if len(able) == 0 {
		return nil, nil
	}
	return slices.MinFunc(able, informers.ByAge), nil
}

// hasHeir reports whether another Secret will take the entity over in place, so that it must not be deleted.
func (f *feeder) hasHeir(ctx context.Context, e *entity) (bool, error) {
	if e.ref.Kind == object.KongCA {
		heir, err := f.oldestClaimant(ctx, e.ref)
		return heir != nil && !f.holdsOn(e.owner, e.ref), err
	}
	// Older releases of Kong's ingress controller left certificates without the tags that name their Secret.
	return e.owner.Name == "" && slices.ContainsFunc(f.needed(), func(ref object.Ref) bool {
		secret := f.secrets.Alive(ref)
		return secret != nil && certificateRef(secret) == e.ref
	}), nil
}

// claimants returns the Secrets, existing or not, that are asked for under a host or a CA's id.
func (f *feeder) claimants(name object.Ref) []object.Ref {
	var secrets []object.Ref
	for _, secret := range f.offers.Referrers(name) {
		secrets = append(secrets, secret.Ref())
	}
	for _, referrer := range f.referrers.Referrers(name) {
		for secret, hosts := range referrer.Hosts {
			if slices.Contains(hosts, name.Name) {
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets
}

// needed returns every Secret that is labelled, annotated or referred to.
func (f *feeder) needed() []object.Ref {
	secrets := f.claimants(anyName)
	for _, referrer := range f.all.List() {
		for secret := range referrer.Hosts {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}
