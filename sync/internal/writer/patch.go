package writer

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/metrics"
)

// MergePatch is a pointer to a struct that embeds PatchMetadata, and whose JSON is a merge patch.
type MergePatch interface {
	requireVersion(resourceVersion string)
}

// PatchMetadata is the metadata of a MergePatch.
type PatchMetadata struct {
	Metadata struct {
		// ResourceVersion is set by Patch.
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
}

func (m *PatchMetadata) requireVersion(resourceVersion string) {
	m.Metadata.ResourceVersion = resourceVersion
}

// NullIfEmpty returns the value for a field of a patch. Null removes the field.
func NullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Patch applies a merge patch to this very version of an object of any kind.
func (w Writer) Patch(ctx context.Context, resource schema.GroupVersionResource, current metav1.Object, patch MergePatch) error {
	patch.requireVersion(current.GetResourceVersion())
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = w.Dynamic.Resource(resource).Namespace(current.GetNamespace()).
		Patch(ctx, current.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	return w.done(metrics.Patch, err)
}
