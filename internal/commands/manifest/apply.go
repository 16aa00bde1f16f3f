package manifest

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/scope"
)

const parallelReads = 8

// Cluster is what the files are laid over. It is only read.
type Cluster struct {
	Client           kubernetes.Interface
	Scope            *scope.Scope
	DefaultNamespace string
	// CheckNamespace fails for a namespace that does not exist.
	CheckNamespace func(name string) error
}

// Change is kubectl's word for what applying an object does.
type Change string

// The changes.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// Applied is an object as it would be once the files are applied.
type Applied struct {
	Ref    object.Ref `json:"object"`
	Change Change     `json:"change"`
	Location
	Raw Raw `json:"-"`

	declared *declared
}

// Result is what applying the files would do.
type Result struct {
	Objects []*Applied `json:"objects"`
	// Ignored counts the objects of other kinds, and those that keyferry cannot read with --namespaces.
	Ignored int `json:"ignored"`
}

// LineAbout returns the line of the annotation that a message names first, or else the object's.
func (a *Applied) LineAbout(message string) Location {
	first, named := len(message), ""
	for key := range a.Raw.GetAnnotations() {
		if i := strings.Index(message, key); i >= 0 && strings.Contains(key, "/") && (i < first || i == first && len(key) > len(named)) {
			first, named = i, key
		}
	}
	if named == "" {
		return a.Location
	}
	return a.declared.at("metadata", "annotations", named)
}

// LayOver applies the files, in memory, to the objects that the cluster has.
func (f *Files) LayOver(ctx context.Context, cluster Cluster) (*Result, error) {
	result := &Result{Objects: []*Applied{}, Ignored: f.others}
	// One object may be in several files.
	versions := map[object.Ref][]*declared{}
	for _, d := range f.objects {
		ref := d.ref
		if ref.Kind != object.Namespace {
			ref.Namespace = cmp.Or(ref.Namespace, cluster.DefaultNamespace)
		}
		if !cluster.Scope.Lists(ref.Namespace) {
			result.Ignored++
			continue
		}
		if versions[ref] == nil {
			result.Objects = append(result.Objects, &Applied{Ref: ref})
		}
		versions[ref] = append(versions[ref], d)
	}

	errs := make([]error, len(result.Objects))
	kubeworkqueue.ParallelizeUntil(ctx, parallelReads, len(errs), func(i int) {
		a := result.Objects[i]
		if a.Ref.Kind != object.Namespace && versions[object.NamespaceRef(a.Ref.Namespace)] == nil {
			if err := cluster.CheckNamespace(a.Ref.Namespace); err != nil {
				errs[i] = versions[a.Ref][0].at("metadata", "namespace").errorf("%w", err)
				return
			}
		}
		errs[i] = a.layOver(ctx, cluster.Client, versions[a.Ref])
	})
	return result, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

func (a *Applied) layOver(ctx context.Context, client kubernetes.Interface, versions []*declared) error {
	live, err := get(ctx, client, a.Ref)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", a.Ref, err)
	}
	a.Raw = live
	for _, d := range versions {
		a.Raw, err = d.applyTo(a.Raw)
		if err != nil {
			return err
		}
		a.Raw.SetNamespace(a.Ref.Namespace)
		a.declared, a.Location = d, d.at()
	}
	switch {
	case live == nil:
		a.Change = Created
	case isSame(live, a.Raw):
		a.Change = Unchanged
	default:
		a.Change = Configured
	}
	return nil
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, client kubernetes.Interface, ref object.Ref) (live Raw, err error) {
	switch core := client.CoreV1(); ref.Kind {
	case object.Secret:
		live, err = core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	case object.ConfigMap:
		live, err = core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	default:
		// keyferry's role may list Namespaces, and not get one.
		list, err := core.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + ref.Name})
		if err != nil || len(list.Items) == 0 {
			return nil, err
		}
		return &list.Items[0], nil
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// isSame leaves out kubectl's own annotation, which changes with the spelling of a file.
func isSame(a, b Raw) bool {
	bare := func(raw Raw) Raw {
		raw = raw.DeepCopyObject().(Raw)
		raw.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		delete(raw.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		return raw
	}
	return equality.Semantic.DeepEqual(bare(a), bare(b))
}
