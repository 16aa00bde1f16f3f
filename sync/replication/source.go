package replication

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// finalizerRecheck is how often a source that is being deleted looks whether its copies are gone.
const finalizerRecheck = time.Second

// neverPushed are Secrets that other controllers act on wherever they turn up.
var neverPushed = []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1"}

func hasSourcePlan(rules *dialect.Rules) bool {
	return len(rules.Pushes)+len(rules.Finalizers)+len(rules.Off)+len(rules.Unsupported)+len(rules.Outdated) > 0 ||
		rules.AsksOnCopy || rules.Concerns(dialect.Pushing|dialect.Exporting)
}

// planSource says what is wrong with an object's own rules, once and not per target.
func (r *replicator) planSource(o *informers.Object) plan.Plan {
	switch {
	case o == nil:
		return plan.Plan{}
	case o.Deleting():
		return r.planFinalizers(o)
	}
	subject := plan.About(o)
	p := plan.Plan{Findings: subject.Remarks(o.Rules.Remarks)}
	if o.Rules.AsksOnCopy {
		// A predecessor's copy may just have inherited them.
		p.Findings = append(p.Findings, subject.Warning(plan.RulesOnCopy,
			"a copy is never pushed on, pulled from or filled; annotate its source instead").AsNote(o.Rules.Copy == nil))
	}
	if fault, faulty := faultOf(o); faulty {
		p.Findings = append(p.Findings, fault)
	}
	if len(o.Rules.Pushes) > 0 {
		p.Expiries = source.Expiries(o)
		if !r.policy.SourceNamespaces.Matches(o.Namespace) {
			p.Findings = append(p.Findings, subject.Warning(plan.PushRefused, "%s", mayNotPush(o.Namespace)))
		}
	}
	return p
}

// faultOf returns the Warning that freezes all of a source's targets, if there is one.
func faultOf(o *informers.Object) (fault plan.Finding, faulty bool) {
	subject := plan.About(o)
	if err := o.Rules.Invalid(dialect.Pushing | dialect.Exporting); err != nil {
		return subject.Invalid(err), true
	}
	if len(o.Rules.Pushes) == 0 {
		return fault, false
	}
	if slices.Contains(neverPushed, o.Type) {
		return subject.Warning(plan.SourceUnusable, "a Secret of type %s is never pushed; put what is needed in an Opaque one", o.Type), true
	}
	switch _, err := source.Export(o); {
	case errors.Is(err, source.ErrBlank):
		return subject.Warning(plan.SourceUnusable, "the copies stay as they are: %v", err), true
	case err != nil:
		return subject.Invalid(err), true
	}
	return fault, false
}

// planFinalizers frees an object that a predecessor, now gone, would have freed.
func (r *replicator) planFinalizers(o *informers.Object) plan.Plan {
	if len(o.Rules.Finalizers) == 0 {
		return plan.Plan{}
	}
	subject := plan.About(o)
	if slices.ContainsFunc(r.copies.Referrers(o.Ref()), func(existing *informers.Object) bool {
		return r.policy.decide(r.observe(existing.Ref())).action != ""
	}) {
		p := plan.Only(subject.Note(plan.Waiting, "its predecessor's finalizer will be removed once its copies are gone"))
		p.Recheck = finalizerRecheck
		return p
	}
	return plan.Plan{Owner: subject, Steps: []plan.Step{{
		Action: plan.Update, Source: o.Ref(), Target: o.Ref(),
		Write: func(ctx context.Context) error { return r.writer.RemoveFinalizers(ctx, o, o.Rules.Finalizers) },
	}}}
}
