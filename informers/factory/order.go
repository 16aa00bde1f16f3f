package factory

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/object"
)

// IsAtMost reports whether both resourceVersions can be read, and the first is not the higher.
func IsAtMost(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order <= 0
}

// SharesRevisions reports whether the resourceVersions of a Secret or ConfigMap can be compared with those of another resource, as when both are
// stored in one etcd. That counts its revisions for all resources together, so three lists in a row see them in order.
func (f *Factory) SharesRevisions(ctx context.Context, ref object.Ref, listOther cache.ListWithContextFunc) (bool, error) {
	listOwn := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if ref.Kind == object.Secret {
			return f.Client.CoreV1().Secrets(ref.Namespace).List(ctx, options)
		}
		return f.Client.CoreV1().ConfigMaps(ref.Namespace).List(ctx, options)
	}
	var revisions []string
	for _, list := range []cache.ListWithContextFunc{listOwn, listOther, listOwn} {
		nothing, err := list(ctx, metav1.ListOptions{FieldSelector: "metadata.name=keyferry-probe"})
		if err != nil {
			return false, err
		}
		revisions = append(revisions, nothing.(metav1.ListInterface).GetResourceVersion())
	}
	return IsAtMost(revisions[0], revisions[1]) && IsAtMost(revisions[1], revisions[2]), nil
}
