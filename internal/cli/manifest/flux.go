package manifest

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// fluxOnlyMerges reports whether the object asks Flux to leave kubectl's edits alone.
func fluxOnlyMerges(o fields) bool {
	const key = "kustomize.toolkit.fluxcd.io/ssa"
	return strings.EqualFold(o.text("metadata", annotationsField, key), "Merge") || strings.EqualFold(o.text("metadata", labelsField, key), "Merge")
}

// takeOverAsFlux gives Flux the fields that kubectl has set, as it does before each apply. That apply then removes those which the file lacks.
func takeOverAsFlux(stored metav1.Object) error {
	var others []metav1.ManagedFieldsEntry
	var own metav1.ManagedFieldsEntry
	taken := &fieldpath.Set{}
	for _, entry := range stored.GetManagedFields() {
		isTaken := entry.Manager == fluxManager || entry.Manager == "before-first-apply" || strings.HasPrefix(entry.Manager, kubectlManager)
		if !isTaken || entry.Subresource != "" || entry.FieldsV1 == nil {
			others = append(others, entry)
			continue
		}
		var set fieldpath.Set
		if err := set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return err
		}
		own, taken = entry, taken.Union(&set)
	}
	text, err := taken.ToJSON()
	if err != nil || taken.Empty() {
		return err
	}
	own.Manager, own.Operation = fluxManager, metav1.ManagedFieldsOperationApply
	own.FieldsV1.SetRawBytes(text)
	stored.SetManagedFields(append(others, own))
	return nil
}
