package replication

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// rulesFault is the part of faultOf that needs no data.
func rulesFault(o *informers.Object) *plan.Finding {
	if err := o.Rules.Err(annotations.Pushing | annotations.Exporting); err != nil {
		return new(plan.About(o).Invalid(err))
	}
	if o.HasTooManyFields() {
		return new(plan.About(o).TooManyFields())
	}
	return nil
}

// faultOf returns the finding that freezes all of a source's targets, or nil.
func (r *replicator) faultOf(ctx context.Context, o *informers.Object) (*plan.Finding, error) {
	if fault := rulesFault(o); fault != nil {
		return fault, nil
	}
	return rememberedFault(ctx, r.objects, o)
}

var rememberedFault = informers.Remember(findFault)

func findFault(o *informers.Loaded) *plan.Finding {
	subject := plan.About(o)
	if fault := rulesFault(o.Cached()); fault != nil {
		return fault
	}
	if object.IsControlledType(o.Type) {
		return new(subject.Warning(plan.SourceUnusable, "a Secret of type %s is never pushed; put what is needed in an Opaque one", o.Type))
	}
	data, err := sources.Export(o)
	if err == nil && o.Rules.CopyType == corev1.SecretTypeTLS && data.Fits(corev1.SecretTypeTLS) == nil && data[corev1.TLSCertKey].Empty() {
		err = sources.ErrBlank
	}
	switch {
	case errors.Is(err, sources.ErrUnfilled):
		return new(subject.Note(plan.Waiting, "the copies stay as they are: %v", err))
	case errors.Is(err, sources.ErrBlank):
		return new(subject.Warning(plan.SourceUnusable, "the copies stay as they are: %v", err))
	case err != nil:
		return new(subject.Invalid(err))
	}
	if err := data.Fits(o.Rules.CopyType); err != nil {
		return new(subject.Warning(plan.TypeMismatch, "the copies stay as they are, since %v; add that, or change keyferry.io/replicate-type", err).At(annotations.ReplicateTypeAnnotation))
	}
	if err := content.CheckSize(object.Content{Data: data}); err != nil {
		return new(subject.Warning(plan.LimitExceeded, "the copies stay as they are, since they %v; rename fewer keys", err))
	}
	return nil
}
