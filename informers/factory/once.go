package factory

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// ListOnce visits the objects of a resource that is not watched, narrowed by a field selector if there is one.
// It passes over a resource that the server does not have, and reports whether the caller was allowed to list all.
func ListOnce[List runtime.Object, C interface {
	List(context.Context, metav1.ListOptions) (List, error)
}](ctx context.Context, f *Factory, clientFor func(namespace string) C, fieldSelector string, visit func(runtime.Object)) (isComplete bool, _ error) {
	isComplete = true
	namespaces := []string{metav1.NamespaceAll}
	if f.Namespaced != nil {
		namespaces = f.Namespaced.Names()
	}
	for _, namespace := range namespaces {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return clientFor(namespace).List(ctx, options)
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fieldSelector}, func(item runtime.Object) error {
			visit(item)
			return nil
		})
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return false, err
		}
		isComplete = isComplete && !apierrors.IsForbidden(err)
	}
	return isComplete, nil
}
