package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

var lastVersion atomic.Int64

// server adds to a fake clientset the little of an API server that plans depend
// on: UIDs, creation times, resourceVersions with their conflicts, workloads' generations, the times in managedFields, and dry runs.
type server struct {
	mu      sync.Mutex
	tracker clienttesting.ObjectTracker
	// workloadsAhead is added to the versions of workloads, as if they had an etcd of their own.
	workloadsAhead *int64
}

func (s *server) nextVersion(action clienttesting.Action) string {
	version := lastVersion.Add(1)
	if action.GetResource().Group == appsv1.GroupName {
		version += *s.workloadsAhead
	}
	return strconv.FormatInt(version, 10)
}

func (s *server) react(action clienttesting.Action) (bool, runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch write := action.(type) {
	case clienttesting.ListActionImpl:
		_, list, err := clienttesting.ObjectReaction(s.tracker)(action)
		if name, isByName := write.GetListRestrictions().Fields.RequiresExactMatch("metadata.name"); err == nil && isByName {
			err = keepOnly(list, name)
		}
		// The tracker counts by resource, and its watches go by that. A list with a selector, or with larger pages than an informer's, starts none.
		if err == nil && (write.ListOptions.FieldSelector != "" || write.ListOptions.Limit > factory.PageSize) {
			list.(metav1.ListInterface).SetResourceVersion(s.nextVersion(action))
		}
		return true, list, err
	case clienttesting.CreateActionImpl:
		object := write.Object.(metav1.Object)
		object.SetUID(uuid.NewUUID())
		object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
		noteTime(nil, write.Object)
		object.SetResourceVersion(s.nextVersion(action))
		// The recorder names an Event by the time, which on the fake clock is the same for many.
		if action.GetResource().Resource == "events" {
			object.SetName(object.GetName() + "." + object.GetResourceVersion())
		}
		// A dry run on a name that is taken goes on, so that it fails as it should.
		if len(write.CreateOptions.DryRun) > 0 && s.current(action, object.GetName()) == nil {
			return true, write.Object, nil
		}
	case clienttesting.UpdateActionImpl:
		object := write.Object.(metav1.Object)
		if err := s.checkVersion(action, object.GetName(), object.GetResourceVersion()); err != nil {
			return true, nil, err
		}
		object.SetResourceVersion(s.nextVersion(action))
		s.countGeneration(action, write.Object)
		noteTime(s.current(action, object.GetName()), write.Object)
		noteLeaseTime(write)
	case clienttesting.PatchActionImpl:
		patch, version, err := s.withNextVersion(write)
		if err == nil {
			err = s.checkVersion(action, write.Name, version)
		}
		if err != nil {
			return true, nil, err
		}
		write.Patch = patch
		isNewGeneration := action.GetResource().Resource == "deployments" || (action.GetResource().Group == appsv1.GroupName || action.GetResource() == fixture.Rollouts) && bytes.Contains(patch, []byte(`"spec"`))
		if current := s.current(action, write.Name); current != nil && isNewGeneration {
			write.Patch = bytes.Replace(patch, []byte(`"resourceVersion"`), fmt.Appendf(nil, `"generation":%d,"resourceVersion"`, current.GetGeneration()+1), 1)
		}
		action = write
	}
	return clienttesting.ObjectReaction(s.tracker)(action)
}

// keepOnly does the work of a field selector on the name, which the fake ignores.
func keepOnly(list runtime.Object, name string) error {
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	return meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool { return item.(metav1.Object).GetName() != name }))
}

// noteTime records a write to a Secret or ConfigMap, or to the status of a Deployment, in the managedFields.
func noteTime(before metav1.Object, after runtime.Object) {
	entry := metav1.ManagedFieldsEntry{Manager: "harness", Operation: metav1.ManagedFieldsOperationUpdate, Time: new(metav1.Now().Rfc3339Copy())}
	switch after := after.(type) {
	case *corev1.Secret, *corev1.ConfigMap:
	case *appsv1.Deployment:
		if old, exists := before.(*appsv1.Deployment); exists && reflect.DeepEqual(old.Status, after.Status) {
			after.ManagedFields = old.ManagedFields
			return
		}
		entry.Subresource = "status"
	default:
		return
	}
	object := after.(metav1.Object)
	others := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(other metav1.ManagedFieldsEntry) bool { return other.Manager == entry.Manager })
	object.SetManagedFields(append(others, entry))
}

// noteLeaseTime records which of its managers has written a cluster's Lease. An update without a manager keeps its managedFields, as a restore does.
func noteLeaseTime(write clienttesting.UpdateActionImpl) {
	lease, isLease := write.Object.(*coordinationv1.Lease)
	manager := write.UpdateOptions.FieldManager
	field := map[string]string{fleet.SpokeManager: "renewTime", fleet.RivalManager: annotations.RivalMark}[manager]
	if !isLease || field == "" {
		return
	}
	lease.ManagedFields = slices.DeleteFunc(lease.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager || entry.Manager == fleet.RivalManager && lease.Annotations[annotations.RivalMark] == ""
	})
	lease.ManagedFields = append(lease.ManagedFields, metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.Now().Rfc3339Copy()), FieldsV1: metav1.NewFieldsV1(`{"f:` + field + `":{}}`)})
}

// countGeneration does so for a Deployment, whose annotations count as its spec does.
func (s *server) countGeneration(action clienttesting.Action, updated runtime.Object) {
	after, isDeployment := updated.(*appsv1.Deployment)
	if !isDeployment {
		return
	}
	if before, exists := s.current(action, after.Name).(*appsv1.Deployment); exists {
		after.Generation = before.Generation
		if !reflect.DeepEqual(before.Spec, after.Spec) || !maps.Equal(before.Annotations, after.Annotations) {
			after.Generation++
		}
	}
}

// withNextVersion returns the patch as one that also sets a new resourceVersion, and the version that it asked for.
func (s *server) withNextVersion(write clienttesting.PatchActionImpl) (patch []byte, version string, err error) {
	if write.PatchType == types.JSONPatchType {
		var operations []map[string]string
		if err := json.Unmarshal(write.Patch, &operations); err != nil {
			return nil, "", err
		}
		const pointer = "/metadata/resourceVersion"
		if operations[0]["path"] == pointer {
			version = operations[0]["value"]
		}
		patch, err = json.Marshal(append(operations, map[string]string{"op": "add", "path": pointer, "value": s.nextVersion(write)}))
		return patch, version, err
	}
	var merge unstructured.Unstructured
	if err := json.Unmarshal(write.Patch, &merge.Object); err != nil {
		return nil, "", err
	}
	version = merge.GetResourceVersion()
	merge.SetResourceVersion(s.nextVersion(write))
	patch, err = json.Marshal(merge.Object)
	return patch, version, err
}

func (s *server) current(action clienttesting.Action, name string) metav1.Object {
	object, err := s.tracker.Get(action.GetResource(), action.GetNamespace(), name)
	if err != nil {
		return nil
	}
	return object.(metav1.Object)
}

func (s *server) checkVersion(action clienttesting.Action, name, version string) error {
	if current := s.current(action, name); current != nil && version != "" && version != current.GetResourceVersion() {
		return apierrors.NewConflict(action.GetResource().GroupResource(), name, errors.New("the object has been modified"))
	}
	return nil
}
