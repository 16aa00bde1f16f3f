package servingcert

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/services"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file says what becomes of a Secret that a Service names, or that keyferry has issued. It is pure.

// situation is all that bears on one Secret.
type situation struct {
	*config.Config
	now           time.Time
	target, caRef object.Ref
	// isReserved says that the target has the name of one of keyferry's own Secrets.
	isReserved bool
	// ca is nil while it cannot sign.
	ca *ca.Authority

	// claimants are the Services that name the Secret, oldest first.
	claimants []*services.Service
	// marked is the Service that the Secret's mark names, if both exist.
	marked *services.Service

	existing *informers.Object
	// secret is existing with its data, if keyferry may have issued it. It then has a certificate, or else damage.
	secret      *informers.Loaded
	certificate ca.Serving
	damage      error
}

// decision has no action if the Secret stays as it is, and is not in sync.
type decision struct {
	owner   *services.Service
	action  plan.Action
	why     plan.Why
	content object.Content
	owners  []metav1.OwnerReference
	// issueFor describes the certificate that is to be added to the content. It is nil if the present one stays.
	issueFor     *ca.Request
	desiredState plan.Fingerprint
	// renewal is zero unless the Secret has a certificate that keyferry should renew.
	renewal  time.Time
	findings []plan.Finding
}

func (s situation) mark() *annotations.Issued {
	if s.existing == nil {
		return nil
	}
	return s.existing.Rules.Issued()
}

// mayBeReleased reports whether a Secret without the mark may be one that keyferry issued to a Service which now asks again.
func (s situation) mayBeReleased() bool {
	return len(s.claimants) > 0 && s.existing != nil && !s.existing.IsControlled() && !s.existing.Rules.IsCopy() && len(s.existing.Rules.Pulls()) == 0
}

func decide(s situation) decision {
	d := decision{owner: s.findOwner()}
	for _, other := range s.claimants {
		if other != d.owner {
			d.findings = append(d.findings, plan.About(other).Warning(plan.TargetConflict, "%s", s.describeConflict(d.owner)).For(s.target))
		}
	}
	if s.secret != nil && s.damage == nil && (d.owner != nil || s.marked != nil) {
		d.renewal = s.certificate.Renewal()
	}
	switch {
	case d.owner != nil && s.existing != nil && s.existing.Deleting():
		d.with(plan.About(d.owner).Note(plan.Waiting, "the old Secret is being deleted, and has finalizers").For(s.target))
	case d.owner != nil && s.ca == nil:
		d.with(plan.About(d.owner).Note(plan.Waiting, "nothing is issued or renewed until the service CA, %s, can sign", s.caRef).For(s.target))
	case d.owner != nil:
		d.decideCertificate(s)
	case s.marked != nil && !s.marked.Deleting():
		d.decideUnclaimed(s)
	}
	return d
}

func (d *decision) with(finding plan.Finding) {
	d.findings = append(d.findings, finding)
}

// findOwner returns the Service that gets the Secret, or nil. A Secret never passes from one Service to another.
func (s situation) findOwner() *services.Service {
	for _, claimant := range s.claimants {
		switch {
		case s.isReserved:
		case s.existing == nil:
			return claimant
		case s.mark() != nil && s.mark().Service == claimant.Ref():
			return claimant
		case s.mark() == nil && s.secret != nil && s.damage == nil && s.certificate.IsByKeyferry() && slices.Contains(s.certificate.Names(), namesFor(s.Config, claimant)[0]):
			return claimant
		}
	}
	return nil
}

func (s situation) describeConflict(owner *services.Service) string {
	switch {
	case s.isReserved:
		return "the name is that of one of keyferry's own Secrets; choose another"
	case owner != nil:
		return fmt.Sprintf("the Secret belongs to %s; choose another name", owner.Ref())
	}
	return "a Secret of that name exists, and keyferry did not issue it for this Service; delete it to get the certificate, or choose another name"
}

// namesFor returns DNS names, and then IP addresses. Nothing in them is the tenant's choice but the Service's own name.
func namesFor(c *config.Config, s *services.Service) []string {
	name := s.Name + "." + s.Namespace + ".svc"
	names := []string{name, name + "." + c.ClusterDomain}
	if s.IsHeadless {
		names = append(names, "*."+names[0], "*."+names[1])
	}
	if c.ShortNames {
		names = slices.Concat(names, []string{s.Name, s.Name + "." + s.Namespace}, s.ClusterIPs)
	}
	return names
}

func (d *decision) decideCertificate(s situation) {
	wanted := namesFor(s.Config, d.owner)
	names := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !s.ca.Permits(name) })
	if len(names) < len(wanted) {
		d.with(plan.AboutName(s.caRef).Warning(plan.CAUnusable,
			"its name constraints rule out names that the flags ask for, so the certificate lacks those; replace the CA, as with keyferry rotate-ca").For(s.target))
	}
	if len(names) == 0 {
		return
	}
	rules := d.owner.Rules
	request := ca.Request{Names: names, IsForClients: rules.IsForClients && s.ca.SignsForClients(), SendsSigner: rules.SendsSigner}
	if rules.IsForClients && !request.IsForClients {
		d.with(plan.AboutName(s.caRef).Warning(plan.CAUnusable, "its chain rules out client authentication, so the certificate is only for a server; replace the CA").For(s.target))
	}
	d.desiredState = plan.FingerprintOf(fmt.Sprint(request), s.ca.Expiry().String())
	d.content = object.Content{Type: corev1.SecretTypeTLS}
	if s.secret != nil {
		d.content = s.secret.Content()
	}
	d.content, d.owners = d.content.Editable(), append(s.otherOwners(d.owner), d.owner.AsOwner())
	annotations.MarkIssued(d.content, d.owner.Ref())

	d.action, d.issueFor = plan.Update, &request
	// A renewal is of no use to a certificate that lasts as long as the CA.
	if !d.renewal.IsZero() && !s.certificate.Expiry().Before(s.ca.Expiry()) {
		d.renewal = s.ca.Expiry()
	}
	switch {
	case s.secret == nil:
		d.action, d.why = plan.Create, plan.Because(plan.NotIssued, "a Service asks for a certificate, and its Secret does not exist")
	case s.damage != nil:
		d.why = plan.Because(plan.NotIssued, "the certificate or its key is damaged")
	case !s.ca.HasSigned(s.certificate):
		d.why = plan.Because(plan.NotIssued, "the certificate was signed by another CA")
	case !slices.Equal(s.certificate.Names(), names):
		d.why = plan.Because(plan.NotIssued, "the certificate does not have the Service's names")
	case s.certificate.IsForClients() != request.IsForClients:
		d.why = plan.Because(plan.NotIssued, "the certificate does not have the usages that the Service asks for")
	case !s.now.Before(d.renewal):
		// A renewal is no repair, however often it comes.
		d.why, d.desiredState = plan.Because(plan.RenewalDue, "a third of the certificate's lifetime is left"), 0
	default:
		d.keepCertificate(s)
	}
	if d.action == plan.Update && s.secret.Immutable && (d.issueFor != nil || !maps.Equal(d.content.Data, s.secret.Data)) {
		d.action = ""
		d.with(plan.About(d.owner).Warning(plan.ImmutableTarget, "the Secret is immutable, so its certificate cannot be renewed; delete it, and keyferry issues a new one").For(s.target))
	}
}

func (d *decision) keepCertificate(s situation) {
	d.issueFor, d.content.Data = nil, d.content.Data.With(s.ca.FilesFor(*d.issueFor, s.certificate))
	d.why = plan.Because(plan.OutOfDate, "the CA's certificates, the mark or the owner reference is not current")
	isOwned := slices.ContainsFunc(s.secret.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == d.owner.UID })
	if isOwned && len(d.owners) == len(s.secret.OwnerReferences) && d.content.Equal(s.secret.Content()) {
		d.action = plan.InSync
	}
}

// decideUnclaimed releases a Secret whose Service has stopped asking for it. A mistake or a flag does not count as that.
func (d *decision) decideUnclaimed(s situation) {
	switch rules := s.marked.Rules; {
	case rules == nil:
	case rules.Err(annotations.Issuing) != nil, rules.Secret == s.target.Name:
		return
	case rules.Secret == "" && len(rules.DisabledDialects()) > 0:
		d.with(plan.About(s.marked).Warning(plan.DialectOff,
			"the certificate is no longer renewed, since the %s dialect is off; add it to --dialects", rules.DisabledDialects()[0]).For(s.target))
		return
	}
	d.action, d.why = plan.Update, plan.Because(plan.AnnotationRemoved, "the Service no longer asks for the Secret, which is released and no longer renewed")
	d.content, d.owners, d.renewal = s.secret.Content().Editable(), s.otherOwners(s.marked), time.Time{}
	annotations.MarkIssued(d.content, object.Ref{})
}

// otherOwners goes by the name, because a Service that is restored from a backup has a new UID.
func (s situation) otherOwners(owner *services.Service) []metav1.OwnerReference {
	if s.secret == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.secret.OwnerReferences), func(r metav1.OwnerReference) bool { return r.Kind == string(object.Service) && r.Name == owner.Name })
}
