package manifest

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kubelabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Change is kubectl's word for what applying an object does.
type Change string

// The changes.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// AppliedObject is an object as it would be once the files are applied.
type AppliedObject struct {
	Ref    object.Ref `json:"object"`
	Change Change     `json:"change"`
	Location
	Raw Raw `json:"-"`
	// HasStandIns says that some of its values are not known, and are made up.
	HasStandIns bool `json:"-"`

	declared *Declared
	live     Raw
	notes    []*Finding
}

// LineOf returns the line of an annotation in the object's last declaration, or else that declaration's own.
func (a *AppliedObject) LineOf(annotation string) Location {
	return a.declared.LineOf(annotation)
}

// apply takes the declarations of one object in turn.
func (a *AppliedObject) apply(ctx context.Context, versions []*Declared, releases *releases) error {
	a.Raw = a.live
	for _, d := range versions {
		a.declared, a.Location = d, d.at()
		if d.maker != nil {
			a.applyMaker()
		} else if err := a.applyManifest(ctx, releases); err != nil {
			return err
		}
		a.Raw.SetNamespace(a.Ref.Namespace)
	}
	switch {
	case a.live == nil:
		a.Change = Created
	case isSame(a.live, a.Raw):
		a.Change = Unchanged
	default:
		a.Change = Configured
	}
	return nil
}

func (a *AppliedObject) note(reason plan.Reason, format string, args ...any) {
	note := a.Says(Note, reason, format, args...)
	note.Object = a.Ref
	a.notes = append(a.notes, note)
}

func (a *AppliedObject) applyMaker() {
	before := a.Raw
	a.Raw, a.HasStandIns = a.declared.makeSecret(before), a.HasStandIns || before == nil
	setAsTheServerDoes(a.Raw, before)
}

func (a *AppliedObject) applyManifest(ctx context.Context, releases *releases) error {
	d, before := a.declared, a.Raw
	file := fieldsOf(d.json)
	delete(file, "status")
	// The items of a list may leave these out.
	file["apiVersion"], file["kind"] = kindOf(a.Ref.Kind).ToAPIVersionAndKind()
	present, _ := contentOf(before)
	if d.Ref.HoldsData() && d.fillUnknownValues(file, present.Data) {
		a.HasStandIns = slices.ContainsFunc(d.Keys, func(key string) bool { return present.Data[key].Empty() })
		if before != nil && d.hasRules() {
			a.note(plan.UnknownData, "its values are encrypted or are placeholders, and are taken as unchanged; to preview a change to them, pipe in the file with its real values")
		}
	}
	appliers := []applier{newcomer}
	if before != nil {
		all, err := appliersOf(ctx, before, a.Ref, releases)
		if err != nil {
			return err
		}
		appliers = d.likelyAppliers(all, file)
	}
	var err error
	a.Raw, err = a.applyByAny(appliers, file.json(), before)
	if err != nil || a.HasStandIns {
		return err
	}
	if err := checkAsTheServerDoes(a.Raw, before); err != nil {
		return d.at().invalid("the API server would refuse the object, since %v", err).Err()
	}
	return nil
}

// applyByAny removes nothing, and says so, unless all the appliers would leave the same object.
func (a *AppliedObject) applyByAny(appliers []applier, file []byte, live Raw) (Raw, error) {
	const consequence = "so the preview removes nothing that has left the file"
	var result Raw
	for _, tool := range appliers {
		if tool.applied == nil {
			a.note(plan.UnknownMerge, "what %s has applied last cannot be read, %s", tool, consequence)
			return a.applyBy(newcomer, file, live)
		}
		other, err := a.applyBy(tool, file, live)
		if err != nil {
			return nil, err
		}
		if result != nil && !isSame(result, other) {
			a.note(plan.UnknownMerge, "the result depends on whether %s or %s applies the file, %s", appliers[0], tool, consequence)
			return a.applyBy(newcomer, file, live)
		}
		result = other
	}
	return result, nil
}

func (a *AppliedObject) applyBy(tool applier, file []byte, live Raw) (Raw, error) {
	result, merged := newObject(a.Ref.Kind), file
	var err error
	if live != nil {
		merged, err = tool.merge(fieldsOf(file), live)
	}
	// These errors can quote either object.
	if err != nil || utiljson.Unmarshal(merged, result) != nil {
		return nil, a.declared.at().invalid("the %s cannot be applied; look for a field that it does not have, or that has the wrong type", a.Ref.Kind).Err()
	}
	if !tool.isServerSide && !tool.isHelm() {
		result.SetAnnotations(kubelabels.Merge(result.GetAnnotations(), kubelabels.Set{corev1.LastAppliedConfigAnnotation: string(file)}))
	}
	setAsTheServerDoes(result, live)
	return result, nil
}

// isSame leaves out kubectl's own annotation, which changes with the spelling of a file.
func isSame(a, b Raw) bool {
	bare := func(raw Raw) Raw {
		raw = raw.DeepCopyObject().(Raw)
		raw.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		rest := kubelabels.Merge(raw.GetAnnotations(), nil)
		delete(rest, corev1.LastAppliedConfigAnnotation)
		raw.SetAnnotations(rest)
		return raw
	}
	return equality.Semantic.DeepEqual(bare(a), bare(b))
}
