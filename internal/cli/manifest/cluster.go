package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

const parallelReads = 8

// Cluster is what the files are laid over. It is only read.
type Cluster struct {
	Client           kubernetes.Interface
	Dynamic          dynamic.Interface
	Coverage         *namespaced.Coverage
	DefaultNamespace string
	// Watches reports whether a queue that is on reads the kind.
	Watches func(object.Kind) bool
	// LacksNamespace reports whether a namespace is known not to exist.
	LacksNamespace func(name string) bool
	ReadsNamespace func(name string) bool
}

// Raw is an object in the API's form.
type Raw interface {
	metav1.Object
	runtime.Object
}

// Result is what applying the files would do.
type Result struct {
	Objects []*AppliedObject `json:"objects"`
	// Ignored counts the objects that are not previewed.
	Ignored int `json:"ignored"`
	// Notes say what the preview cannot tell.
	Notes []*Finding `json:"-"`
}

// LayOver applies the files, in memory, to the objects that the cluster has.
func (f *Files) LayOver(ctx context.Context, cluster Cluster) (*Result, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	if f.All == 0 {
		return nil, errors.New("the files have no objects; pipe in what kustomize or Helm renders, and for subfolders add -R")
	}
	result := &Result{Objects: []*AppliedObject{}, Ignored: f.All}
	// One object may be in several files.
	versions := map[object.Ref][]*Declared{}
	add := func(ref object.Ref, d *Declared) {
		if versions[ref] == nil {
			result.Objects = append(result.Objects, &AppliedObject{Ref: ref})
		}
		versions[ref] = append(versions[ref], d)
	}
	for _, d := range f.Objects {
		switch ref := d.refIn(cluster.DefaultNamespace); {
		case !d.IsRead || !cluster.Watches(ref.Kind):
		case !d.HasName() || d.HasPlaceholders():
			result.Notes = append(result.Notes, d.at().Says(Note, plan.NotRendered,
				"the %s is not previewed, since its name or an annotation is missing or has a placeholder such as ${NAME}; pipe in the rendered file", d.Kind))
		case ref.Kind == object.Namespace:
			if cluster.ReadsNamespace(ref.Name) {
				result.Ignored--
				add(ref, d)
			}
		case cluster.Coverage.Lists(ref.Namespace):
			if err := cluster.Coverage.Unknown(ref.Namespace); err != nil {
				return nil, d.at("metadata", "namespace").invalid("%v", err).Err()
			}
			result.Ignored--
			add(ref, d)
		}
	}
	for _, a := range result.Objects {
		if ref := object.NamespaceRef(a.Ref.Namespace); ref.Name != "" && versions[ref] == nil && cluster.LacksNamespace(ref.Name) {
			add(ref, newNamespace(ref, versions[a.Ref][0]))
		}
	}

	stored := &releases{cluster: cluster, objects: map[release]map[object.Ref]*Declared{}}
	errs := make([]error, len(result.Objects))
	kubeworkqueue.ParallelizeUntil(ctx, parallelReads, len(errs), func(i int) {
		a := result.Objects[i]
		a.live, errs[i] = cluster.get(ctx, a.Ref)
		if errs[i] == nil {
			errs[i] = a.apply(ctx, versions[a.Ref], stored)
		}
	})
	if err := cmp.Or(ctx.Err(), cmp.Or(errs...)); err != nil {
		return nil, err
	}
	return result, result.addNotes(ctx, stored, f)
}

// newNamespace stands for one that is about to be created for an object, as by helm --create-namespace.
func newNamespace(ref object.Ref, inside *Declared) *Declared {
	text := fields{"metadata": map[string]any{"name": ref.Name}}.json()
	return &Declared{document: document{text, inside.position}, Kind: ref.Kind, Ref: ref}
}

// addNotes also names what an upgrade would delete, if the files are a whole release. They do not tell whether they are.
func (r *Result) addNotes(ctx context.Context, stored *releases, files *Files) error {
	isDone := map[release]bool{}
	for _, a := range r.Objects {
		r.Notes = append(r.Notes, a.notes...)
		if a.live == nil || !a.declared.isFromHelm {
			continue
		}
		name, isReleased := releaseOf(a.live)
		if !isReleased || isDone[name] {
			continue
		}
		isDone[name] = true
		released, err := stored.read(ctx, name)
		if err != nil {
			return err
		}
		left := maps.Clone(released)
		for _, d := range files.Objects {
			delete(left, d.refIn(name.namespace))
		}
		for _, ref := range slices.SortedFunc(maps.Keys(left), object.Ref.Compare) {
			if ref.HoldsData() && left[ref].hasRules() {
				note := a.Says(Note, plan.LeftOutOfRelease, "the Helm release %s has it, and the files do not; if an upgrade deletes it, its copies go too, which the preview does not show", name.name)
				note.Object = ref
				r.Notes = append(r.Notes, note)
			}
		}
	}
	return nil
}

func (d *Declared) hasRules() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.Metadata.Annotations)), annotations.IsRule)
}

func kindOf(kind object.Kind) schema.GroupVersionKind {
	return kind.Resource().API().GroupVersion().WithKind(string(kind))
}

// newObject is typed for the kinds that client-go knows.
func newObject(kind object.Kind) Raw {
	if typed, err := scheme.Scheme.New(kindOf(kind)); err == nil {
		return typed.(Raw)
	}
	return &unstructured.Unstructured{}
}

// get returns nil for an object that does not exist.
func (c Cluster) get(ctx context.Context, ref object.Ref) (live Raw, err error) {
	switch core := c.Client.CoreV1(); ref.Kind {
	case object.Secret:
		live, err = core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	case object.ConfigMap:
		live, err = core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	default:
		live, err = c.list(ctx, ref)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", ref, err)
	}
	live.GetObjectKind().SetGroupVersionKind(kindOf(ref.Kind))
	return live, nil
}

// list is get for the kinds that keyferry's roles may list, and not get.
func (c Cluster) list(ctx context.Context, ref object.Ref) (Raw, error) {
	api := ref.Kind.Resource().API()
	list, err := c.Dynamic.Resource(api).Namespace(ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + ref.Name})
	switch {
	case err != nil:
		return nil, err
	case len(list.Items) == 0:
		return nil, apierrors.NewNotFound(api.GroupResource(), ref.Name)
	}
	live := newObject(ref.Kind)
	return live, runtime.DefaultUnstructuredConverter.FromUnstructured(list.Items[0].Object, live)
}
