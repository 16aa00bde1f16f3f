package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

// applyTo returns what kubectl apply and the API server would make of the live object, which is nil if there is none.
func (d *declared) applyTo(live Raw) (Raw, error) {
	result := newRaw[d.ref.Kind]()
	merged := d.json
	var err error
	if live != nil {
		merged, err = d.mergeWith(live)
	}
	// These errors can quote either object.
	if err != nil || utiljson.Unmarshal(merged, result) != nil {
		return nil, d.at().errorf("the object cannot be merged with the one in the cluster, whose annotation %s may be damaged", corev1.LastAppliedConfigAnnotation)
	}
	result.SetAnnotations(labels.Merge(result.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(d.json)}))
	setAsTheServerDoes(result, live)
	if err := checkAsTheServerDoes(result, live); err != nil {
		return nil, d.at().errorf("the API server would refuse the object, since %w", err)
	}
	return result, nil
}

// mergeWith is kubectl's three-way merge. What was applied last and has left the file is removed, and what others wrote stays.
func (d *declared) mergeWith(live Raw) ([]byte, error) {
	original, err := lastApplied(live)
	if err != nil {
		return nil, err
	}
	current, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	fields, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, d.withAnnotations(), current, fields, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, fields)
}

// withAnnotations returns the object with a map of annotations. kubectl always sends one, since it adds
// its own. Without it, the merge would remove all the annotations of the live object, and not only the file's.
func (d *declared) withAnnotations() []byte {
	var whole unstructured.Unstructured
	utilruntime.Must(utiljson.Unmarshal(d.json, &whole.Object)) // parse has read it.
	if annotations, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "metadata", "annotations"); annotations == nil {
		whole.SetAnnotations(map[string]string{})
	}
	text, err := json.Marshal(whole.Object)
	utilruntime.Must(err)
	return text
}

// lastApplied returns what kubectl recorded, or else the fields of the manager that has applied most of them on the server's side.
func lastApplied(live Raw) ([]byte, error) {
	if recorded, found := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; found {
		return []byte(recorded), nil
	}
	manager, mostFields := "", 0
	for _, entry := range live.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil && entry.FieldsV1.Size() > mostFields {
			manager, mostFields = entry.Manager, entry.FieldsV1.Size()
		}
	}
	if manager == "" {
		return nil, nil
	}
	switch typed := live.(type) {
	case *corev1.Secret:
		return asJSON(applycorev1.ExtractSecret(typed, manager))
	case *corev1.ConfigMap:
		return asJSON(applycorev1.ExtractConfigMap(typed, manager))
	default:
		return asJSON(applycorev1.ExtractNamespace(typed.(*corev1.Namespace), manager))
	}
}

func asJSON[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// setAsTheServerDoes fills in what a file cannot set.
func setAsTheServerDoes(result, live Raw) {
	if live == nil {
		live = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: uuid.NewUUID(), CreationTimestamp: metav1.Now()}}
	}
	result.SetUID(live.GetUID())
	result.SetCreationTimestamp(live.GetCreationTimestamp())
	result.SetDeletionTimestamp(live.GetDeletionTimestamp())
	result.SetResourceVersion(live.GetResourceVersion())
	result.SetManagedFields(live.GetManagedFields())
	switch typed := result.(type) {
	case *corev1.Secret:
		typed.Type = cmp.Or(typed.Type, corev1.SecretTypeOpaque)
		if typed.Data == nil {
			typed.Data = map[string][]byte{}
		}
		for key, value := range typed.StringData {
			typed.Data[key] = []byte(value)
		}
		typed.StringData = nil
	case *corev1.Namespace:
		typed.Labels = labels.Merge(typed.Labels, labels.Set{corev1.LabelMetadataName: typed.Name})
		if existing, exists := live.(*corev1.Namespace); exists {
			typed.Spec, typed.Status = existing.Spec, existing.Status
		}
	}
}

// checkAsTheServerDoes has the checks that bear on the data.
func checkAsTheServerDoes(result, live Raw) error {
	content, isImmutable := contentOf(result)
	before, wasImmutable := contentOf(live)
	switch {
	case live != nil && content.Type != before.Type:
		return errors.New("the type of a Secret cannot be changed")
	case wasImmutable && (!isImmutable || !maps.Equal(content.Data, before.Data)):
		return errors.New("it is immutable")
	}
	if err := payload.CheckSize(content); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return content.Data.Fits(content.Type)
}

func contentOf(raw Raw) (content object.Content, isImmutable bool) {
	var text map[string]string
	var binary map[string][]byte
	var immutable *bool
	switch typed := raw.(type) {
	case *corev1.Secret:
		content.Type, binary, immutable = typed.Type, typed.Data, typed.Immutable
	case *corev1.ConfigMap:
		text, binary, immutable = typed.Data, typed.BinaryData, typed.Immutable
	}
	content.Data = object.Data{}
	for key, value := range text {
		content.Data[key] = object.NewValue(value)
	}
	for key, value := range binary {
		content.Data[key] = object.NewValue(string(value))
	}
	return content, immutable != nil && *immutable
}
