package restart

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/writer"
)

// cameBefore reports whether this version of the object was written before that version of the workload. The two watches can
// deliver in any order, so only resourceVersions tell, and those only if both resources are stored in one etcd.
func (r *restarter) cameBefore(ctx context.Context, o *informers.Object, w *workloads.Workload, version string) (bool, error) {
	if !isAtMost(o.ResourceVersion, version) {
		return false, nil
	}
	// One etcd counts its revisions for all resources together, so three lists in a row see them in order.
	var revisions []string
	for _, kind := range []object.Kind{o.Ref().Kind, w.Ref().Kind, o.Ref().Kind} {
		list, err := r.listNothing(ctx, kind, w.Namespace)
		if err != nil {
			return false, writer.Classify(err)
		}
		revisions = append(revisions, list.GetResourceVersion())
	}
	return isAtMost(revisions[0], revisions[1]) && isAtMost(revisions[1], revisions[2]), nil
}

func isAtMost(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order <= 0
}

func (r *restarter) listNothing(ctx context.Context, kind object.Kind, namespace string) (metav1.ListInterface, error) {
	core, apps, options := r.writer.Client.CoreV1(), r.writer.Client.AppsV1(), metav1.ListOptions{FieldSelector: "metadata.name=keyferry-probe"}
	switch kind {
	case object.Secret:
		return core.Secrets(namespace).List(ctx, options)
	case object.ConfigMap:
		return core.ConfigMaps(namespace).List(ctx, options)
	case object.Deployment:
		return apps.Deployments(namespace).List(ctx, options)
	case object.StatefulSet:
		return apps.StatefulSets(namespace).List(ctx, options)
	default:
		return apps.DaemonSets(namespace).List(ctx, options)
	}
}
