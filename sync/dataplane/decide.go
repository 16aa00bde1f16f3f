package dataplane

import (
	"slices"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// decision is what the gateway should have of one Secret, and what it should lose.
type decision struct {
	wanted []entity
	// replaced make way for a wanted entity of their kind. The unwanted ones have none to follow them.
	replaced, unwanted []*entity
	findings           []plan.Finding
	// hostsInUse are left out until the certificate of that other Secret has given them up.
	hostsInUse map[host]object.Ref
}

func decide(s situation) *decision {
	if s.frozen != nil {
		return &decision{findings: []plan.Finding{*s.frozen}}
	}
	d := &decision{unwanted: slices.Clone(s.entities), hostsInUse: map[host]object.Ref{}}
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
		d.decideCA(s)
	}
	return d
}

func (d *decision) decideCertificate(s situation) {
	want, err := certificateOf(s.secret)
	if err != nil {
		d.warnInvalid(s, err)
		d.keepLastGoodCertificate(s)
		return
	}
	for _, present := range s.entities {
		// Each listing of the gateway plans the Secret again, so no time to recheck is needed.
		warning, _ := sources.KeepGoodPair(s.secret, want.ref, sources.PairOf(present.certificate, present.key), sources.PairOf(want.certificate, want.key), s.now)
		if warning != nil {
			d.findings = append(d.findings, *warning)
			d.keepLastGoodCertificate(s)
			return
		}
	}
	if warning := s.certificateConflict.warning(s.subject, want.ref); warning != nil {
		d.findings = append(d.findings, *warning)
		d.keepAll(certificateKind)
		return
	}
	for _, h := range s.hosts {
		c := s.hostConflicts[h]
		switch warning := c.warning(s.subject, h.ref()); {
		case !annotations.IsSNI(string(h)):
			d.findings = append(d.findings, s.subject.Warning(plan.GatewayConflict, "Kong would refuse or never match the host %.80q; correct it where this Secret is named", h))
		case warning != nil:
			d.findings = append(d.findings, *warning)
		case c.current != nil && c.current.ref != want.ref && c.current.secret != want.secret:
			d.hostsInUse[h] = c.current.secret
		default:
			want.hosts = append(want.hosts, h)
		}
	}
	d.want(want)
}

// keepLastGoodCertificate leaves the certificate in the gateway, less the hosts that the Secret no longer asks for.
func (d *decision) keepLastGoodCertificate(s situation) {
	d.keepAll(certificateKind)
	for _, lastGood := range s.entities {
		kept := *lastGood
		kept.hosts = slices.DeleteFunc(slices.Clone(kept.hosts), func(h host) bool { return !slices.Contains(s.hosts, h) })
		if !kept.sameAs(lastGood) {
			d.wanted = append(d.wanted, kept)
		}
	}
}

func (d *decision) decideCA(s situation) {
	want, err := caOf(s.secret)
	if err != nil {
		d.warnInvalid(s, err)
		d.keepAll(caKind)
		return
	}
	if warning := s.caConflict.warning(s.subject, want.ref); warning != nil {
		d.findings = append(d.findings, *warning)
		return
	}
	d.want(want)
}

// warning says why the Secret does not get the id or host, or returns nil if it does.
func (c conflict) warning(secret plan.Subject, idOrHost object.Ref) *plan.Finding {
	switch {
	case c.current != nil && !c.current.tagged:
		return new(secret.Warning(plan.GatewayConflict,
			"an entity without this cluster's tag has it, and is left alone; delete that entity, or give it the tag").For(idOrHost))
	case c.winner != object.Ref{}:
		return new(secret.Warning(plan.GatewayConflict, "%s has it; take it out of one of the two", c.winner).For(idOrHost))
	}
	return nil
}

func (d *decision) want(e entity) {
	d.wanted = append(d.wanted, e)
	for _, old := range d.unwanted {
		if old.ref.Kind == e.ref.Kind && old.ref != e.ref {
			d.replaced = append(d.replaced, old)
		}
	}
	d.keepAll(e.ref.Kind)
}

// keepAll keeps the Secret's entities of a kind from being deleted.
func (d *decision) keepAll(kind object.Kind) {
	d.unwanted = slices.DeleteFunc(d.unwanted, func(e *entity) bool { return e.ref.Kind == kind })
}

func (d *decision) warnInvalid(s situation, err error) {
	d.findings = append(d.findings, s.subject.Warning(plan.InvalidCertificate, "the gateway keeps what it has, since this Secret is not usable: %v", err))
}

// whyUnwanted says why one of the Secret's entities is deleted.
func (s situation) whyUnwanted(e *entity) plan.Why {
	switch {
	case !s.exists:
		return plan.Because(plan.SourceDeleted, "the Secret does not exist")
	case e.ref.Kind == caKind:
		return plan.Because(plan.NotReferenced, "the Secret is no longer labelled as a CA with this id")
	case s.asCertificate:
		return plan.Because(plan.SourceDeleted, "the Secret was deleted and created again, so its certificate has a new id")
	}
	return plan.Because(plan.NotReferenced, "no Ingress, Gateway, Service or annotation asks for the Secret any more")
}
