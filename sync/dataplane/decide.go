package dataplane

import (
	"slices"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// decision is what the gateway should have of one Secret, and what it should lose.
type decision struct {
	wanted   []entity
	deletes  []*entity
	findings []plan.Finding
}

func decide(s situation) *decision {
	if s.frozen != nil {
		return &decision{findings: []plan.Finding{*s.frozen}}
	}
	d := &decision{deletes: slices.Clone(s.owned)}
	if !s.exists {
		for _, referrer := range s.referrers {
			d.findings = append(d.findings, plan.About(referrer).Warning(plan.SourceUnavailable,
				"the gateway has no certificate from %s, which does not exist; create it", s.subject.Ref))
		}
	}
	if s.secret != nil && s.asCertificate {
		d.decideCertificate(s)
	}
	if s.secret != nil && s.secret.Rules.KongCA {
		d.decideAuthority(s)
	}
	return d
}

func (d *decision) decideCertificate(s situation) {
	want, err := certificateOf(s.secret)
	switch {
	case err != nil:
		d.warnInvalid(s, err)
		// The last good certificate stays, and still lets go of hosts that have moved on.
		for _, lastGood := range d.spare(object.KongCertificate) {
			kept := *lastGood
			kept.hosts = slices.DeleteFunc(slices.Clone(kept.hosts), func(host string) bool { return !slices.Contains(s.hosts, host) })
			if !kept.sameAs(lastGood) {
				d.want(kept)
			}
		}
	case !d.wins(s, want.ref):
		d.spare(object.KongCertificate)
	default:
		for _, host := range s.hosts {
			if !dialect.IsSNI(host) {
				d.findings = append(d.findings, s.subject.Warning(plan.GatewayConflict, "Kong does not take %.80q as a host; correct it where this Secret is named", host))
			} else if d.wins(s, hostRef(host)) {
				want.hosts = append(want.hosts, host)
			}
		}
		d.want(want)
	}
}

func (d *decision) decideAuthority(s situation) {
	switch want, err := authorityOf(s.secret); {
	case err != nil:
		d.warnInvalid(s, err)
		d.spare(object.KongCA)
	case d.wins(s, want.ref):
		d.want(want)
	}
}

// wins reports whether the Secret gets an id or a host, and warns where it does not.
func (d *decision) wins(s situation, name object.Ref) bool {
	switch c := s.contests[name]; {
	case c.holder != nil && !c.holder.tagged:
		d.findings = append(d.findings, s.subject.Warning(plan.GatewayConflict,
			"an entity without this cluster's tag has it, and is left alone; delete that entity, or give it the tag").For(name))
	case c.winner != object.Ref{}:
		d.findings = append(d.findings, s.subject.Warning(plan.GatewayConflict, "%s has it; take it out of one of the two", c.winner).For(name))
	default:
		return true
	}
	return false
}

func (d *decision) want(e entity) {
	d.wanted = append(d.wanted, e)
	d.deletes = slices.DeleteFunc(d.deletes, func(owned *entity) bool { return owned.ref == e.ref })
}

// spare keeps the entities of a kind from being deleted, and returns them.
func (d *decision) spare(kind object.Kind) []*entity {
	var spared []*entity
	d.deletes = slices.DeleteFunc(d.deletes, func(owned *entity) bool {
		if owned.ref.Kind == kind {
			spared = append(spared, owned)
		}
		return owned.ref.Kind == kind
	})
	return spared
}

func (d *decision) warnInvalid(s situation, err error) {
	d.findings = append(d.findings, s.subject.Warning(plan.InvalidCertificate, "the gateway keeps what it has, since this Secret is not usable: %v", err))
}
