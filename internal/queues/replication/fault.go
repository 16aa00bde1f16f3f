package replication

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

// rulesFault is the part of faultOf that needs no data.
func rulesFault(o *informers.Object) *plan.Finding {
	if err := o.Rules.Err(dialect.Pushing | dialect.Exporting); err != nil {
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

var rememberedFault = loaded.Remember(findFault)

func findFault(o *loaded.Object) *plan.Finding {
	subject := plan.About(o)
	if fault := rulesFault(o.Cached()); fault != nil {
		return fault
	}
	if object.IsControlledType(o.Type) {
		return new(subject.Warning(plan.SourceUnusable, "a Secret of type %s is never pushed; put what is needed in an Opaque one", o.Type))
	}
	data, err := source.Export(o)
	if err == nil && o.Rules.CopyType == corev1.SecretTypeTLS && data.Fits(corev1.SecretTypeTLS) == nil && data[corev1.TLSCertKey].Empty() {
		err = source.ErrBlank
	}
	switch {
	case errors.Is(err, source.ErrUnfilled):
		return new(subject.Note(plan.Waiting, "the copies stay as they are: %v", err))
	case errors.Is(err, source.ErrBlank):
		return new(subject.Warning(plan.SourceUnusable, "the copies stay as they are: %v", err))
	case err != nil:
		return new(subject.Invalid(err))
	}
	if err := data.Fits(o.Rules.CopyType); err != nil {
		return new(subject.Warning(plan.TypeMismatch, "the copies stay as they are, since %v; add that, or change keyferry.io/replicate-type", err))
	}
	if err := payload.CheckSize(object.Content{Data: data}); err != nil {
		return new(subject.Warning(plan.LimitExceeded, "the copies stay as they are, since they %v; rename fewer keys", err))
	}
	return nil
}
