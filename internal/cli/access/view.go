package access

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// view is the caches at one moment, with the targets of each source.
type view struct {
	*Surveyor
	namespaces []*informers.Namespace
	// filled has the Secrets and ConfigMaps that are copies of a source or name it. Anyone can name one, so follow looks at their data.
	filled map[object.Ref][]*informers.Object
	// served has the other targets.
	served map[object.Ref][]served
}

// served is a Route, a caBundle or an entity in Kong.
type served struct {
	target object.Ref
	// keys are those that it takes of its source. With none, it takes the certificates.
	keys []string
	by   string
}

var pairKeys = []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, object.CAKey}

func (s *Surveyor) newView() *view {
	v := &view{Surveyor: s, namespaces: s.graph.Namespaces.List(), filled: map[object.Ref][]*informers.Object{}, served: map[object.Ref][]served{}}
	for _, o := range s.graph.Objects.List() {
		named := o.Rules.Fills().Sources()
		slices.SortFunc(named, object.Ref.Compare)
		for _, source := range slices.Compact(named) {
			v.filled[source] = append(v.filled[source], o)
		}
	}
	for _, route := range s.routes.List() {
		if route.Rules == nil || route.TLS == nil {
			continue
		}
		for name, keys := range map[string][]string{route.Rules.DestinationCAFrom(): nil, route.Rules.TLSFrom(): pairKeys} {
			source := object.Ref{Kind: object.Secret, Namespace: route.Namespace, Name: name}
			v.served[source] = append(v.served[source], served{route.Ref(), keys, "the Route's own annotation"})
		}
	}
	for _, target := range s.caBundles.List() {
		for _, fill := range target.Rules.Fills() {
			for _, edge := range s.graph.Edges(plan.About(target), fill) {
				if edge.From != nil {
					v.served[edge.Source] = append(v.served[edge.Source], served{target.Ref(), nil, describeEdge(edge)})
				}
			}
		}
	}
	return v
}

func (v *view) addKong(ctx context.Context) error {
	seen := sets.New[[2]object.Ref]()
	return status.PlanAll(ctx, v.kong, func(_ plan.QueueKey, p plan.Plan) {
		for _, step := range p.Steps {
			if ends := [2]object.Ref{step.Source, step.Target}; step.Action != plan.Create && !seen.Has(ends) {
				seen.Insert(ends)
				v.served[step.Source] = append(v.served[step.Source], served{step.Target, []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, "cert"}, "--kong-admin-url"})
			}
		}
	})
}

// candidates returns the objects that have a target or allow one. A source that is gone is among them while its copies last.
func (v *view) candidates() []object.Ref {
	refs := sets.KeySet(v.filled).Insert(slices.Collect(maps.Keys(v.served))...)
	for _, o := range v.graph.Objects.List() {
		if o.Rules.IsCopy() {
			// What a Route or Kong has of a copy is listed under the copy's source.
			refs.Delete(o.Ref())
		} else if len(v.offersOf(o)) > 0 {
			refs.Insert(o.Ref())
		}
	}
	return refs.UnsortedList()
}

func (v *view) namespace(name string) *informers.Namespace {
	return v.graph.Namespaces.Get(object.NamespaceRef(name))
}

// labelsOf gives a namespace that does not exist the label that it would be created with.
func (v *view) labelsOf(name string) labels.Set {
	if namespace := v.namespace(name); namespace != nil {
		return namespace.Labels
	}
	return labels.Set{corev1.LabelMetadataName: name}
}

func (v *view) count(counts func(*informers.Namespace) bool) (count int) {
	for _, namespace := range v.namespaces {
		if counts(namespace) {
			count++
		}
	}
	return count
}

// unchecked says what the answer leaves out.
func (v *view) unchecked() []string {
	var texts []string
	coverage := v.graph.Objects.Coverage()
	if !coverage.IsWholeCluster() {
		texts = append(texts, "the namespaces that are not in --namespaces")
	}
	for _, name := range coverage.Unreadable() {
		texts = append(texts, "namespace "+name+", which you may not read")
	}
	for _, namespace := range v.namespaces {
		if namespace.Admission.Unread {
			texts = append(texts, "the grants and accept-from of namespace "+namespace.Name+", since you may not get it")
		}
	}
	if len(v.namespaces) == 0 && coverage.IsWholeCluster() {
		texts = append(texts, "grants and labels, since you may not list Namespaces")
	}
	slices.Sort(texts)
	return texts
}
