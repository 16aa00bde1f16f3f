package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/object"
)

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
	result.SetGeneration(live.GetGeneration())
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
		typed.Labels = kubelabels.Merge(typed.Labels, kubelabels.Set{corev1.LabelMetadataName: typed.Name})
		if existing, exists := live.(*corev1.Namespace); exists {
			typed.Spec, typed.Status = existing.Spec, existing.Status
		}
	}
}

// checkAsTheServerDoes has the checks that bear on the data.
func checkAsTheServerDoes(result, live Raw) error {
	next, isImmutable := contentOf(result)
	before, wasImmutable := contentOf(live)
	switch {
	case live != nil && next.Type != before.Type:
		return errors.New("the type of a Secret cannot be changed")
	case wasImmutable && (!isImmutable || !maps.Equal(next.Data, before.Data)):
		return errors.New("it is immutable")
	}
	if err := content.CheckSize(next); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return next.Data.Fits(next.Type)
}

func contentOf(raw Raw) (_ object.Content, isImmutable bool) {
	var parts content.Raw
	var immutable *bool
	switch typed := raw.(type) {
	case *corev1.Secret:
		parts.Type, parts.Bytes, immutable = typed.Type, typed.Data, typed.Immutable
	case *corev1.ConfigMap:
		parts.Text, parts.Bytes, immutable = typed.Data, typed.BinaryData, typed.Immutable
	}
	return object.Content{Type: parts.Type, Data: parts.Data()}, immutable != nil && *immutable
}
