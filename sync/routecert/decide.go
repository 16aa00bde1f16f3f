package routecert

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/routes"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// decision is a Route's fields and mark as they should be.
type decision struct {
	route    *routes.Route
	present  map[annotations.RouteField]object.Value
	fields   map[annotations.RouteField]object.Value
	filled   annotations.Filled
	findings []plan.Finding
	// inUse says that keyferry fills some field.
	inUse bool
	now   time.Time
	// recheck is how long until the decision would differ by time alone.
	recheck time.Duration
}

// decide is pure. A Secret is nil when the Route names none or it is missing.
func decide(target *routes.Route, tlsSecret, destinationSecret *informers.Loaded, now time.Time) *decision {
	rules, subject := target.Rules, plan.About(target)
	d := &decision{route: target, now: now, filled: maps.Clone(rules.Filled), findings: subject.Diagnostics(&rules.Diagnostics)}
	if target.TLS != nil {
		d.present = target.TLS.Fields
	}
	d.fields = maps.Clone(d.present)

	namesSecret := rules.TLSFrom() != "" || rules.DestinationCAFrom() != ""
	disabled := rules.DisabledDialects()
	switch err := rules.Err(annotations.Serving); {
	case err != nil:
		d.findings = append(d.findings, subject.Invalid(err))
	case len(disabled) > 0 && !namesSecret:
		// A change of flags never clears a field.
		if len(rules.Filled) > 0 {
			d.warn(plan.DialectOff, "the certificates no longer follow their Secret, since the %s dialect is off; add it to --dialects", disabled[0])
		}
	case target.TLS == nil && namesSecret:
		d.warn(plan.UnsupportedRoute, "the Route has no spec.tls; add it, with termination edge or reencrypt")
	case target.TLS == nil:
		clear(d.filled)
	case target.TLS.Termination == routes.Passthrough && namesSecret:
		d.warn(plan.UnsupportedRoute, "a passthrough Route holds no certificates; use edge or reencrypt, or remove the annotation")
	default:
		d.decideCertificate(tlsSecret)
		d.decideDestinationCA(destinationSecret)
	}
	d.inUse = len(d.filled) > 0
	// OpenShift would remove the mark again.
	if target.FromIngress {
		d.filled = rules.Filled
	}
	return d
}

func (d *decision) decideCertificate(secret *informers.Loaded) {
	rules := d.route.Rules
	switch {
	case rules.TLSFrom() == "":
		d.clearFilled(annotations.CertificateField, annotations.CAField)
		return
	case d.route.TLS.ExternalCertificate:
		d.warn(plan.UnsupportedRoute, "the Route has both externalCertificate and an annotation that fills its certificate; remove one")
		return
	case secret == nil:
		d.warnMissing(rules.TLSFrom())
		return
	}

	pair, err := servingPair(secret)
	if err != nil {
		d.warnInvalid(secret, err)
		return
	}
	present := sources.PairOf(d.present[annotations.CertificateField], d.present[annotations.KeyField])
	if warning, holdsFor := sources.KeepGoodPair(secret, d.route.Ref(), present, sources.PairOf(pair.Certificate, pair.Key), d.now); warning != nil {
		d.warn(warning.Reason, "%s", warning.Message)
		d.recheck = holdsFor
		return
	}
	chain, ok := d.decideCA(secret, pair.Chain)
	if !ok {
		return
	}
	// OpenShift would put the whole of tls.crt back.
	if d.route.FromIngress {
		chain = pair.Chain
	}
	d.fill(annotations.CertificateField, object.NewValue(chain.PEM(pair.Certificate.Reveal())), chain)
	d.fields[annotations.KeyField] = pair.Key
}

// decideCA decides caCertificate, and returns what is left of the chain for certificate. It reports false if the pair must not be written.
func (d *decision) decideCA(secret *informers.Loaded, chain certs.Bundle) (certs.Bundle, bool) {
	ca, caErr := certificateAuthority{}, errNoCA
	if !d.route.Rules.OmitCA() {
		ca, caErr = servingCA(secret)
	}
	leaf, present := chain[:1], d.present[annotations.CAField]
	presentCAs, presentVerifies := parseServedCA(leaf[0], present)
	// An unmarked value that holds only the Secret's own certificates was left by another controller.
	isFromSecret := caErr == nil && len(presentCAs.Without(slices.Concat(chain, certs.Salvage(secret.Data[object.CAKey].Reveal())))) == 0
	isByHand := !present.Empty() && !d.isFilled(annotations.CAField) && !isFromSecret
	besidePresent := slices.Concat(leaf, chain[1:].Without(presentCAs))

	switch {
	case isByHand && presentVerifies:
		delete(d.filled, annotations.CAField)
		return besidePresent, true
	case caErr == nil && (len(ca.bundle) == 0 || d.route.FromIngress && hasAllIntermediates(chain, ca.bundle)):
		// certificate has all that a client needs, and caCertificate could only repeat it.
		d.clear(annotations.CAField)
		return chain, true
	case caErr == nil:
		d.fill(annotations.CAField, ca.pem, ca.bundle)
		return leaf, true
	case isByHand:
		d.warn(plan.CAMismatch, "the old certificate stays, since the caCertificate set by hand does not verify the one in %s; update or remove that field", secret.Ref())
		return nil, false
	case errors.Is(caErr, errNoCA):
		d.clear(annotations.CAField)
		return chain, true
	case presentVerifies:
		d.warnUnusableCA("stays as it is", secret, caErr)
		return besidePresent, true
	}
	d.warnUnusableCA("is left out", secret, caErr)
	d.clear(annotations.CAField)
	return chain, true
}

func (d *decision) warnUnusableCA(outcome string, secret *informers.Loaded, err error) {
	reason := plan.InvalidCertificate
	if errors.Is(err, errMismatch) {
		reason = plan.CAMismatch
	}
	d.warn(reason, "the certificate and key are current, but caCertificate %s, since ca.crt of %s cannot be used: %v; put the issuer there", outcome, secret.Ref(), err)
}

func (d *decision) decideDestinationCA(secret *informers.Loaded) {
	switch name := d.route.Rules.DestinationCAFrom(); {
	case name == "":
		d.clearFilled(annotations.DestinationCAField)
	case d.route.TLS.Termination != routes.Reencrypt:
		d.warn(plan.UnsupportedRoute, "only a reencrypt Route has a destination CA; change the termination, or remove the annotation")
	case secret == nil:
		d.warnMissing(name)
	default:
		if ca, err := destinationCA(secret); err != nil {
			d.warnInvalid(secret, err)
		} else {
			d.fill(annotations.DestinationCAField, ca.pem, ca.bundle)
		}
	}
}

func (d *decision) fill(field annotations.RouteField, value object.Value, bundle certs.Bundle) {
	d.fields[field] = value
	d.filled[field] = serialOf(bundle)
}

// clearFilled clears those of the fields that still hold what keyferry put there.
func (d *decision) clearFilled(fields ...annotations.RouteField) {
	// A dialect that is off may be what asks for them.
	if len(d.route.Rules.DisabledDialects()) > 0 {
		return
	}
	for _, field := range fields {
		if d.isFilled(field) {
			d.clear(field)
		}
		delete(d.filled, field)
	}
}

func (d *decision) clear(field annotations.RouteField) {
	d.fields[field] = object.Value{}
	delete(d.filled, field)
	if field == annotations.CertificateField {
		d.clear(annotations.KeyField)
	}
}

func (d *decision) isFilled(field annotations.RouteField) bool {
	serial, marked := d.route.Rules.Filled[field]
	return marked && serial == serialOf(certs.Salvage(d.present[field].Reveal()))
}

func serialOf(bundle certs.Bundle) string {
	if len(bundle) == 0 {
		return ""
	}
	return bundle[0].SerialNumber.Text(16)
}

// changes returns the fields that differ from the Route's.
func (d *decision) changes() map[annotations.RouteField]object.Value {
	changes := maps.Clone(d.fields)
	maps.DeleteFunc(changes, func(field annotations.RouteField, value object.Value) bool {
		return routes.Abridge(value) == d.present[field]
	})
	return changes
}

// fieldConflicts returns an Event for each field that changes, and that another tool applies.
func (d *decision) fieldConflicts() []plan.Event {
	var events []plan.Event
	for field := range d.changes() {
		if applied := d.route.TLS.Applied; applied.Has(string(field)) {
			events = append(events, plan.About(d.route).FieldConflict(applied, "spec.tls."+string(field)))
		}
	}
	return events
}

// why says why the Route is written.
func (d *decision) why() plan.Why {
	rules := d.route.Rules
	changes := d.changes()
	_, changesCertificate := changes[annotations.CertificateField]
	_, changesDestinationCA := changes[annotations.DestinationCAField]
	switch {
	case changesCertificate && rules.TLSFrom() == "", changesDestinationCA && rules.DestinationCAFrom() == "":
		return plan.Because(plan.AnnotationRemoved, "the Route no longer names a Secret for fields that keyferry filled, so they are cleared")
	case len(changes) == 0:
		return plan.Because(plan.OutOfDate, "the mark that lists the filled fields is not current")
	}
	return plan.Because(plan.OutOfDate, "the Route's TLS fields differ from the Secret")
}

func (d *decision) warn(reason plan.Reason, format string, args ...any) {
	d.findings = append(d.findings, plan.About(d.route).Warning(reason, format, args...))
}

func (d *decision) warnMissing(name string) {
	d.warn(plan.SourceUnavailable, "the old values stay, since %s does not exist; create it", secretOf(d.route, name))
}

func (d *decision) warnInvalid(secret *informers.Loaded, err error) {
	d.warn(plan.InvalidCertificate, "the old values stay, since the router cannot serve %s: %v", secret.Ref(), err)
}
