package dataplane

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/ingresses"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// situation is all that bears on one Secret's entities.
type situation struct {
	subject   plan.Subject
	referrers []*ingresses.Referrer
	exists    bool
	now       time.Time
	// unknown is set if the Secret has entities, and keyferry cannot tell whether it exists.
	unknown error
	// statesDelete exempts the Secret from the brake.
	statesDelete bool
	// frozen says why the Secret's entities stay as they are.
	frozen *plan.Finding
	// secret is set only if the gateway needs it.
	secret *informers.Loaded
	// asCertificate says that it is needed as a certificate, for these hosts.
	asCertificate bool
	hosts         []host
	// entities is what the gateway has of the Secret, less what another Secret is about to take over.
	entities []*entity

	certificateConflict, caConflict conflict
	hostConflicts                   map[host]conflict
}

// conflict says who else has, or has a better claim to, an id or a host that a Secret asks for.
type conflict struct {
	// current is the entity that has it now, which may be the Secret's own.
	current *entity
	// winner is another Secret that keeps or gets it.
	winner object.Ref
}

func (f *feeder) observe(ctx context.Context, ref object.Ref) (situation, error) {
	s := situation{subject: plan.AboutName(ref), now: time.Now(), referrers: f.referrersBySecret.Get(ref)}
	for _, e := range f.mirror.madeFrom(ref) {
		takenOver, err := f.willBeTakenOver(ctx, e)
		if err != nil {
			return s, err
		}
		if !takenOver {
			s.entities = append(s.entities, e)
		}
	}
	cached, unknown := f.secrets.LookupAlive(ref)
	if unknown != nil && len(s.entities) > 0 {
		s.unknown = unknown
		s.frozen = new(plan.Subject{Ref: ref}.Warning(plan.SourceUnavailable, "the gateway keeps what it has of the Secret, since %v", unknown))
		return s, nil
	}
	if cached == nil {
		if !f.config.MayFeedKong(ref.Namespace) {
			// They are not told to create the Secret, because it would be refused.
			s.referrers = nil
		}
		return s, nil
	}
	s.subject, s.exists, s.frozen = plan.About(cached), true, f.whyFrozen(cached)
	s.statesDelete = cached.Rules.Retention.Policy == annotations.Delete
	s.asCertificate = len(s.referrers)+len(cached.Rules.KongSNIs) > 0
	if s.frozen != nil || !s.asCertificate && !cached.Rules.KongCA {
		return s, nil
	}

	var err error
	s.secret, err = f.secrets.Load(ctx, cached)
	if err != nil {
		return s, err
	}
	s.hosts = f.hostsOf(cached)
	// The id of a certificate is its Secret's UID, so no other Secret can claim it.
	s.certificateConflict = conflict{current: f.mirror.withID(certificateRef(cached))}
	s.hostConflicts = map[host]conflict{}
	for _, h := range s.hosts {
		s.hostConflicts[h], err = f.conflictOver(ctx, f.hostClaims(h), cached)
		if err != nil {
			return s, err
		}
	}
	s.caConflict, err = f.conflictOver(ctx, f.caClaims(caRef(cached)), cached)
	return s, err
}

// isNeeded reports whether the Secret asks to be in the gateway, or something refers to it.
func (f *feeder) isNeeded(secret *informers.Object) bool {
	return hasRules(secret) || len(f.referrersBySecret.Get(secret.Ref())) > 0
}

// neededSecrets returns every Secret that isNeeded, and the missing ones that something refers to.
func (f *feeder) neededSecrets() []object.Ref {
	secrets := refsOf(f.secretsWithRules.List())
	for _, r := range f.referrers.List() {
		secrets = append(secrets, secretsNamedBy(r)...)
	}
	return secrets
}

// secretsByID returns the needed Secrets under the ids of their certificates.
func (f *feeder) secretsByID() map[object.Ref]object.Ref {
	byID := map[object.Ref]object.Ref{}
	for _, ref := range f.neededSecrets() {
		if secret := f.secrets.Alive(ref); secret != nil {
			byID[certificateRef(secret)] = ref
		}
	}
	return byID
}

// whyFrozen says why nothing of a Secret may change in the gateway, or returns nil.
func (f *feeder) whyFrozen(secret *informers.Object) *plan.Finding {
	subject := plan.About(secret)
	if err := secret.Rules.Err(annotations.Serving); err != nil {
		return new(subject.Invalid(err))
	}
	if secret.HasTooManyFields() && f.isNeeded(secret) {
		return new(subject.TooManyFields())
	}
	if f.hasOversizedReferrer(secret.Namespace) {
		return new(subject.Note(plan.Frozen, "an Ingress or Gateway in the namespace is past the limit on hosts"))
	}
	// A change of flags never deletes an entity.
	if f.isNeeded(secret) && !f.config.MayFeedKong(secret.Namespace) {
		return new(subject.Warning(plan.PushRefused, "namespace %s may not feed the gateway; add it to --kong-namespaces", secret.Namespace).
			AsNote(len(f.mirror.madeFrom(secret.Ref())) == 0))
	}
	if (secret.Rules.KongCA || len(secret.Rules.KongSNIs) > 0) && !f.config.MayConfigureKong(secret.Namespace) {
		return new(subject.Warning(plan.PushRefused, "nothing of the Secret changes in the gateway, since a CA certificate or kong-snis concerns the whole gateway, "+
			"and namespace %s is not in --source-namespaces; have the operator add it there or set --kong-namespaces, or name the Secret only in an Ingress or Gateway", secret.Namespace))
	}
	return nil
}

// willBeTakenOver reports whether another Secret will overwrite the entity, so that it must not be deleted.
func (f *feeder) willBeTakenOver(ctx context.Context, e *entity) (bool, error) {
	if e.ref.Kind != caKind {
		return false, nil
	}
	claims := f.caClaims(e.ref)
	next, err := f.oldestClaimant(ctx, claims)
	if next == nil {
		return false, err
	}
	keeps, err := f.keeps(ctx, e.secret, claims)
	return !keeps, err
}
