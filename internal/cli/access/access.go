// Package access answers a security review: who has which data through keyferry, and who could get it without the consent of anyone else.
package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/cabundles"
	"github.com/keyferry/keyferry/informers/routes"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/replication"
	"github.com/keyferry/keyferry/sync/routecert"
)

// Surveyor reads the caches, and makes no plan but Kong's. So it also shows what is frozen or held.
type Surveyor struct {
	config *config.Config
	graph  sources.Graph
	// routes and caBundles are nil while their queues are off, and so is kong.
	routes    informers.Cache[*routes.Route]
	caBundles informers.Cache[*cabundles.Target]
	kong      []plan.Function
}

// NewSurveyor must be called before the caches start.
func NewSurveyor(w *kfsync.Wiring, cfg *config.Config) *Surveyor {
	s := &Surveyor{config: cfg, graph: sources.GraphOf(w.Caches)}
	if kfsync.Runs(cfg, routecert.Queue) {
		s.routes = routes.Watch(w.Caches.Factory(), cfg.Dialects)
	}
	if kfsync.Runs(cfg, cabundle.Queue) {
		s.caBundles = cabundles.Watch(w.Caches.Factory(), w.Caches.Parser())
	}
	s.kong = slices.DeleteFunc(slices.Clone(w.Functions), func(f plan.Function) bool { return f.Queue != dataplane.Queue })
	return s
}

// Query narrows a report. The zero Query is for every source that lets data out.
type Query struct {
	Source object.Ref
	// From has only the sources of that namespace, and To only what that one has or may get.
	From, To string
}

// Report answers the query.
func (s *Surveyor) Report(ctx context.Context, q Query) (*Report, error) {
	v := s.newView()
	if err := v.addKong(ctx); err != nil {
		return nil, err
	}
	var groups [][]Item
	for _, ref := range v.candidates() {
		if q.Source != (object.Ref{}) && ref != q.Source || q.From != "" && ref.Namespace != q.From {
			continue
		}
		found, err := v.follow(ctx, ref)
		if err != nil {
			return nil, err
		}
		if items := v.itemsOf(ref, found, q); len(items) > 0 {
			groups = append(groups, items)
		}
	}
	slices.SortFunc(groups, func(a, b []Item) int { return cmp.Or(width(b)-width(a), a[0].Source.Compare(b[0].Source)) })
	report := &Report{Items: append([]Item{}, slices.Concat(groups...)...), Unchecked: v.unchecked(), listsAll: q != Query{} && q.From == ""}
	if q.To != "" && q.Source == (object.Ref{}) {
		report.Items = append(report.Items, v.pushersInto(q.To)...)
	}
	return report, nil
}

// width is how many namespaces the widest of a source's items has.
func width(items []Item) int {
	return slices.MaxFunc(items, func(a, b Item) int { return a.Namespaces - b.Namespaces }).Namespaces
}

func (v *view) itemsOf(source object.Ref, found reach, q Query) []Item {
	var items []Item
	leaves := q.Source == source
	for _, h := range found.holdings {
		targets := h.targets
		if q.To != "" {
			targets = slices.DeleteFunc(slices.Clone(targets), func(target object.Ref) bool { return target.Namespace != q.To })
		}
		slices.SortFunc(targets, object.Ref.Compare)
		namespaces := sets.New[string]()
		for _, target := range targets {
			namespaces.Insert(target.Namespace)
			leaves = leaves || target.Namespace != source.Namespace
		}
		if len(targets) > 0 {
			items = append(items, Item{Source: source, Access: Has, Targets: targets, Namespaces: namespaces.Delete("").Len(), Keys: h.keys, By: h.by, Via: h.via})
		}
	}
	for _, o := range found.offers {
		reaches := o.audience.Reaches()
		if q.To != "" && !reaches(q.To, v.labelsOf(q.To)) {
			continue
		}
		count := v.count(func(n *informers.Namespace) bool { return n.Name != source.Namespace && reaches(n.Name, n.Labels) })
		items, leaves = append(items, Item{Source: source, Access: May, Pattern: o.audience.String(), Namespaces: count, Keys: o.keys, By: o.by, Via: o.via}), true
	}
	if !leaves {
		return nil
	}
	return items
}

// pushersInto tells who may create a Secret or ConfigMap of any free name in the namespace.
func (v *view) pushersInto(name string) []Item {
	var admission annotations.Admission
	if namespace := v.namespace(name); namespace != nil {
		admission = namespace.Admission
	}
	if !kfsync.Runs(v.config, replication.Queue) || admission.Err != nil {
		return nil
	}
	isAllowed := func(n *informers.Namespace) bool {
		return n.Name != name && v.config.RefusalOfPush(n.Name, name, admission) == nil
	}
	item := Item{Access: May, Pattern: name, Keys: []string{}, Namespaces: v.count(isAllowed)}
	switch flag := v.config.SourceNamespaces; {
	case admission.Stated:
		item.PushFrom, item.By = strings.Join(append([]string{admission.List().String()}, flag.Exclusions()...), ","), annotations.AcceptFromAnnotation
		if slices.Contains(admission.List().Inclusions(), "*") {
			item.By += `, whose "*" is --source-namespaces=` + flag.String()
		}
	case flag.HasInclusions() && !v.config.ProtectedNamespaces.Matches(name):
		item.PushFrom, item.By = flag.String(), "--source-namespaces"
	default:
		return nil
	}
	return []Item{item}
}

// MayPull says by which annotations a namespace may take the source's data, if it asks for it.
func (s *Surveyor) MayPull(source object.Ref, namespace string) (by []string) {
	o, v := s.graph.Objects.Alive(source), &view{Surveyor: s}
	if o == nil {
		return nil
	}
	for _, permit := range v.permitsOf(o) {
		if permit.Reaches()(namespace, v.labelsOf(namespace)) {
			what := "its data"
			if permit.IsForCertificates {
				what = "its certificates"
			}
			by = append(by, fmt.Sprintf("it may pull %s, since %s has %s", what, describePermit(permit), permit.Audience))
		}
	}
	return by
}
