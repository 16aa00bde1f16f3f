package manifest

import (
	"encoding/json"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

// merge returns the live object's JSON once the tool has applied the file. Its errors can quote either.
func (a applier) merge(file fields, live Raw) ([]byte, error) {
	a.prepare(file, live)
	current, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	if !a.isServerSide {
		return mergeThreeWays(a.applied.json(), file.json(), current, live)
	}
	stored := &unstructured.Unstructured{Object: fieldsOf(current)}
	if a.manager == fluxManager && !fluxOnlyMerges(file) && !fluxOnlyMerges(stored.Object) {
		if err := takeOverAsFlux(stored); err != nil {
			return nil, err
		}
	}
	return applyOnServer(file, stored, a.manager)
}

// mergeThreeWays is what kubectl and Helm 3 do. What was applied last and has left the file is removed, and what others wrote stays.
func mergeThreeWays(original, modified, current []byte, live Raw) ([]byte, error) {
	var strategies strategicpatch.LookupPatchMeta = noStrategies{}
	if _, isCustom := live.(*unstructured.Unstructured); !isCustom {
		strategies = strategicpatch.PatchMetaFromStruct{T: strategicpatch.GetTagStructTypeOrDie(live)}
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, strategies, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, strategies)
}

// noStrategies merges maps and replaces lists, as kubectl does for a custom resource.
type noStrategies struct{}

func (n noStrategies) LookupPatchMetadataForStruct(string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return n, strategicpatch.PatchMeta{}, nil
}

func (n noStrategies) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return n.LookupPatchMetadataForStruct(key)
}

func (noStrategies) Name() string { return "custom resource" }

var builtInSchemas = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// applyOnServer runs the API server's own code for a server-side apply that takes over in a conflict.
func applyOnServer(file fields, stored *unstructured.Unstructured, manager string) ([]byte, error) {
	kind := stored.GroupVersionKind()
	schemas := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(kind) {
		schemas = builtInSchemas()
	}
	server, err := managedfields.NewDefaultCRDFieldManager(schemas, oneVersion{}, oneVersion{}, oneVersion{}, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	merged, err := server.Apply(stored, &unstructured.Unstructured{Object: file}, manager, true)
	if err != nil {
		return nil, err
	}
	return json.Marshal(merged)
}

// oneVersion is a scheme for objects that need no conversion and get no defaults.
type oneVersion struct {
	runtime.ObjectConvertor
}

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	return empty, nil
}
