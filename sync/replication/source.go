package replication

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// finalizerRecheck is how often a source that is being deleted checks whether its copies are gone.
const finalizerRecheck = time.Second

// neverPushed are Secrets that other controllers act on in whichever namespace they are.
var neverPushed = []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1"}

func needsSourceCheck(rules *dialect.Rules) bool {
	diagnostics := rules.Diagnostics()
	return len(rules.Pushes())+len(rules.Finalizers()) > 0 ||
		len(diagnostics.DisabledDialects())+len(diagnostics.Unsupported())+len(diagnostics.Outdated()) > 0 ||
		rules.HasIgnoredRules() || rules.HasOwnError(dialect.Pushing|dialect.Exporting)
}

// planSource reports what is wrong with an object's own rules.
func (r *replicator) planSource(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached := r.objects.Get(ref)
	switch {
	case cached == nil || !needsSourceCheck(cached.Rules):
		return plan.Plan{}, nil
	case cached.Deleting():
		return r.planFinalizers(ctx, cached)
	}
	subject := plan.About(cached)
	p := plan.Plan{Findings: subject.Diagnostics(cached.Rules.Diagnostics())}
	if cached.Rules.HasIgnoredRules() {
		// It is only a note on a predecessor's copy, which may have got the annotations from its source.
		p.Findings = append(p.Findings, subject.Warning(plan.RulesOnCopy,
			"a copy is never pushed on, pulled from or filled; annotate its source instead").AsNote(cached.Rules.Copy == nil))
	}
	if len(cached.Rules.Pushes()) == 0 {
		if fault := rulesFault(cached); fault != nil {
			p.Findings = append(p.Findings, *fault)
		}
		return p, nil
	}

	o, err := loaded.Of(ctx, r.objects, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	p.Expiries = source.Expiries(o)
	if fault := faultOf(o); fault != nil {
		p.Findings = append(p.Findings, *fault)
	}
	if !r.policy.SourceNamespaces.Matches(o.Namespace) {
		p.Findings = append(p.Findings, subject.Warning(plan.PushRefused, "%s", mayNotPush(o.Namespace)))
	}
	return p, nil
}

// rulesFault is the part of faultOf that needs no data.
func rulesFault(o *informers.Object) *plan.Finding {
	if err := o.Rules.Err(dialect.Pushing | dialect.Exporting); err != nil {
		return new(plan.About(o).Invalid(err))
	}
	return nil
}

// faultOf returns the Warning that freezes all of a source's targets, or nil.
func faultOf(o *loaded.Object) *plan.Finding {
	if fault := rulesFault(o.Cached()); fault != nil {
		return fault
	}
	if slices.Contains(neverPushed, o.Type) {
		return new(plan.About(o).Warning(plan.SourceUnusable, "a Secret of type %s is never pushed; put what is needed in an Opaque one", o.Type))
	}
	switch _, err := source.Export(o); {
	case errors.Is(err, source.ErrBlank):
		return new(plan.About(o).Warning(plan.SourceUnusable, "the copies stay as they are: %v", err))
	case err != nil:
		return new(plan.About(o).Invalid(err))
	}
	return nil
}

// planFinalizers removes the finalizers that a predecessor would have removed, had it still been running.
func (r *replicator) planFinalizers(ctx context.Context, cached *informers.Object) (plan.Plan, error) {
	finalizers := cached.Rules.Finalizers()
	if len(finalizers) == 0 {
		return plan.Plan{}, nil
	}
	subject := plan.About(cached)
	for _, existing := range r.copiesBySource.Get(cached.Ref()) {
		p, err := r.planTarget(ctx, existing.Ref())
		if err != nil {
			return plan.Plan{}, err
		}
		if len(p.Steps) > 0 {
			note := subject.Note(plan.Waiting, "its predecessor's finalizer will be removed once its copies are gone")
			return plan.Plan{Findings: []plan.Finding{note}, Recheck: finalizerRecheck}, nil
		}
	}
	o, err := loaded.Of(ctx, r.objects, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.Plan{EventSubject: subject, Steps: []plan.Step{{
		Action: plan.Update, Source: o.Ref(), Target: o.Ref(),
		Why:   plan.Because(plan.FinalizerLeft, "the object is being deleted, and still has replikator's finalizer"),
		Write: func(ctx context.Context) error { return r.writer.RemoveFinalizers(ctx, o, finalizers) },
	}}}, nil
}
