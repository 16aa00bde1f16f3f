package serviceaccount

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/serviceaccounts"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

func (a *attacher) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	if key.Job == checkSource {
		return a.planSource(key.Ref), nil
	}
	target, _ := a.accounts.Lookup(key.Ref) // An account that is unknown is left alone, as is one that is gone.
	if target == nil || target.Rules == nil || target.Deleting() {
		return plan.Plan{}, nil
	}
	s := a.observe(target)
	return a.planOf(s, decide(s)), nil
}

func (a *attacher) planSource(ref object.Ref) plan.Plan {
	source, unknown := a.secrets.LookupAlive(ref)
	if source == nil {
		subject := plan.AboutName(ref)
		if unknown != nil {
			// keyferry may not send Events there either.
			subject = plan.Subject{Ref: ref}
		}
		return plan.Only(subject.Warning(plan.SourceUnavailable, "--attach-pull-secrets names this Secret, and keyferry finds none; create it, or correct the flag"))
	}
	if source.IsRegistrySecret() || object.ClassOf(source.Rules.CopyType) == object.RegistryType {
		return plan.Plan{}
	}
	return plan.Only(plan.About(source).Warning(plan.TypeMismatch,
		"--attach-pull-secrets names this Secret, but it is attached nowhere, since neither it nor its copies have the type %s", corev1.SecretTypeDockerConfigJson))
}

func (a *attacher) observe(target *serviceaccounts.Account) situation {
	s := situation{account: target, offered: sets.New[string](), usable: sets.New[string]()}
	candidates := a.offeredByNamespace.Get(object.NamespaceRef(target.Namespace))
	for _, ref := range attachedTo(target) {
		candidates = append(candidates, a.secrets.Get(ref))
	}
	for _, o := range candidates {
		if o == nil || o.Deleting() || !o.IsRegistrySecret() {
			continue
		}
		s.usable.Insert(o.Name)
		if a.isOffered(o) {
			s.offered.Insert(o.Name)
		}
	}
	return s
}

func (a *attacher) planOf(s situation, d decision) plan.Plan {
	target := s.account
	p := plan.Plan{EventSubject: plan.About(target), TargetVersion: &target.ResourceVersion, Findings: d.findings}
	for _, name := range d.served {
		p.Sources = append(p.Sources, secretBeside(target, name))
	}
	// An entry outlasts its Secret for a while, because a pod that is created without the entry never gets it.
	if len(d.missing) > 0 {
		p.Delay = plan.Delay{Duration: a.DeletionDelay, For: strings.Join(d.missing, ",")}
	}
	switch {
	case d.change != nil:
		p.Steps = []plan.Step{{
			Action: plan.Update, Source: secretBeside(target, d.change.secret), Target: target.Ref(), Why: d.change.why, Immediate: !d.change.waits,
			Write: func(ctx context.Context) error { return a.patch(ctx, target, d.change) },
		}}
		if target.Applied != nil {
			p.Steps[0].Events = []plan.Event{p.EventSubject.FieldConflict(target.Applied, "imagePullSecrets")}
		}
	case len(p.Sources) > 0:
		p.Steps = []plan.Step{plan.InSyncStep(p.Sources[0], target.Ref())}
	}
	if len(d.served) > 0 {
		p.DesiredState = plan.FingerprintOf(slices.Concat(d.served, d.missing)...)
	}
	return p
}

// accountPatch has the whole list, because the API server cannot merge it.
type accountPatch struct {
	writer.PatchMetadata
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
}

func (a *attacher) patch(ctx context.Context, target *serviceaccounts.Account, c *change) error {
	var patch accountPatch
	key, value := annotations.AttachedMark(c.attached)
	patch.Metadata.Annotations = map[string]*string{key: writer.NullIfEmpty(value)}
	for _, name := range c.entries {
		patch.ImagePullSecrets = append(patch.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return writer.PatchTyped(ctx, a.writer, metrics.Patch, a.writer.Client.CoreV1().ServiceAccounts(target.Namespace), &target.Identity, &patch)
}

// Skipped tells of the accounts that do not get a Secret of their namespace.
func (a *attacher) Skipped() []plan.Finding {
	var notes []plan.Finding
	for _, target := range a.accounts.List() {
		why := "--attach-to does not match the account; add its name there, or annotate it with keyferry.io/pull-secrets=true"
		switch rules := target.Rules; {
		case rules == nil:
		case situation{account: target}.isWanting(), rules.Err(annotations.Attaching) != nil:
			continue
		case rules.WantsPullSecrets != nil:
			why = "the account has opted out with keyferry.io/pull-secrets=false"
		}
		for _, secret := range a.offeredByNamespace.Get(object.NamespaceRef(target.Namespace)) {
			notes = append(notes, plan.About(secret).Note(plan.Skipped, "%s", why).For(target.Ref()))
		}
	}
	return notes
}
