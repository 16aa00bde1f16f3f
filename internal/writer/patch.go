package writer

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/metrics"
)

// MergePatch is a pointer to a struct that embeds PatchMetadata, and whose JSON is a merge patch.
type MergePatch interface {
	requireVersion(resourceVersion string)
}

// PatchMetadata is the metadata of a MergePatch.
type PatchMetadata struct {
	Metadata struct {
		// ResourceVersion is set when the patch is sent.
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

func encodeFor(current *factory.Identity, patch MergePatch) ([]byte, error) {
	patch.requireVersion(current.ResourceVersion)
	return json.Marshal(patch)
}

// Patch applies a merge patch to this very version of an object of any kind.
func (w Writer) Patch(ctx context.Context, resource schema.GroupVersionResource, current *factory.Identity, patch MergePatch) error {
	body, err := encodeFor(current, patch)
	if err != nil {
		return err
	}
	return w.patch(ctx, resource, current, types.MergePatchType, body)
}

// TypedClient is the part of a typed client that patches.
type TypedClient[T any] interface {
	Patch(ctx context.Context, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// PatchTyped is Writer.Patch for a kind that has a typed client. The write is counted under the verb.
func PatchTyped[T any](ctx context.Context, w Writer, verb metrics.Verb, client TypedClient[T], current *factory.Identity, patch MergePatch) error {
	body, err := encodeFor(current, patch)
	if err != nil {
		return err
	}
	_, err = client.Patch(withUnreadReply(ctx), current.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	return w.done(verb, err)
}

type jsonPatchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value"`
}

// SetFields sets the strings at these JSON pointers in this very version of an object.
// Unlike a merge patch, it can reach into a list and leave the rest of the list alone.
func (w Writer) SetFields(ctx context.Context, resource schema.GroupVersionResource, current *factory.Identity, values map[string]string) error {
	// The API server answers with a conflict if the result has another version than the object.
	operations := []jsonPatchOperation{{Op: "replace", Path: "/metadata/resourceVersion", Value: current.ResourceVersion}}
	for _, pointer := range slices.Sorted(maps.Keys(values)) {
		operations = append(operations, jsonPatchOperation{Op: "add", Path: pointer, Value: values[pointer]})
	}
	body, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	return w.patch(ctx, resource, current, types.JSONPatchType, body)
}

func (w Writer) patch(ctx context.Context, resource schema.GroupVersionResource, current *factory.Identity, patchType types.PatchType, body []byte) error {
	_, err := w.Dynamic.Resource(resource).Namespace(current.Namespace).
		Patch(ctx, current.Name, patchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	return w.done(metrics.Patch, err)
}
