// Package verify answers whether an object's present value has reached its targets, and the Pods that use those.
// It may call a Pod stale that is not, and must never call a stale one current. judge.go has the rules for Pods.
package verify

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/informers/leases"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/sync/clusters"
	"github.com/keyferry/keyferry/sync/rotation"
)

// Verifier reads the cluster with the caller's rights.
type Verifier struct {
	Options
	caches    *informers.Caches
	objects   informers.Objects
	functions []plan.Function
	source    object.Ref
	search    *search
	// leases has no cache unless the queue clusters is on.
	leases     leases.Cache
	namespaces informers.Cache[*informers.Namespace]
}

// Options are the command's flags.
type Options struct {
	// IsStrict makes every mounted Pod stale.
	IsStrict bool
	// ListsCurrent has the text list what is current too.
	ListsCurrent bool
	// Ignored has globs of namespace/name.
	Ignored []string
	// IsNarrowed says that the daemon may fill namespaces outside --namespaces.
	IsNarrowed bool
	// LeavesKongOut says that the daemon feeds a gateway which the functions do not look at.
	LeavesKongOut bool
}

// ErrIsCopy is the one failure that no wait can end.
var ErrIsCopy = errors.New("is a copy, and may not have its source's value")

// New reads the source and its history. The caches must not have started, since every object that enters them is searched for those values.
func New(ctx context.Context, caches *informers.Caches, functions []plan.Function, source object.Ref, options Options) (*Verifier, error) {
	// The targets show how far the waves have come, and the reports are read here.
	v := &Verifier{Options: options, caches: caches, objects: caches.Objects(), source: source, functions: without(functions, rotation.Queue, clusters.Queue)}
	if !caches.Parser().RefusesClusters {
		v.leases, v.namespaces = leases.Watch(caches.Factory()), caches.Namespaces()
	}
	present, h, err := sources.ReadHistory(ctx, v.objects, source)
	if err != nil {
		return nil, err
	}
	v.search = newSearch(present, h)
	caches.Inspect(v.search.inspect)
	return v, nil
}

func without(functions []plan.Function, queues ...string) []plan.Function {
	return slices.DeleteFunc(slices.Clone(functions), func(f plan.Function) bool { return slices.Contains(queues, f.Queue) })
}

// Verify fails with object.ErrOutdated if the value changes meanwhile, or if a cache is not current.
func (v *Verifier) Verify(ctx context.Context) (*Report, error) {
	source, err := v.objects.Load(ctx, v.objects.Alive(v.source))
	switch {
	case err != nil:
		return nil, err
	case source == nil:
		return nil, fmt.Errorf("%s does not exist", v.source)
	case source.Rules.Copy != nil:
		return nil, fmt.Errorf("%s %w; verify %s instead", v.source, ErrIsCopy, source.Rules.Copy.Source.KubectlArgs())
	}

	planned, err := explain.Follow(ctx, v.source, v.functions)
	if err != nil {
		return nil, err
	}
	c, err := v.followChain(ctx, source, planned.Links)
	if err != nil {
		return nil, err
	}
	if err := v.addInvalid(ctx, source, planned.Invalid, c); err != nil {
		return nil, err
	}
	if err := v.addOutsiders(ctx, source, c); err != nil {
		return nil, err
	}
	pods, err := v.verifyPods(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := v.objects.Confirm(ctx, v.source, source.Cached()); err != nil {
		return nil, err
	}
	if stale := health.Stale(append(factory.Health(v.objects.Cache), factory.Health(v.leases.Cache)...)); stale != "" {
		return nil, fmt.Errorf("%w: the watch of %s is interrupted", object.ErrOutdated, stale)
	}
	c.add(v.source, judgeSource(source, planned))
	return newReport(v.passOverIgnored(slices.Concat(c.items(), pods, v.unchecked(source), v.inClusters(c, time.Now()))), v.ListsCurrent), nil
}

// CheckIgnored says why a pattern cannot be one of Options.Ignored.
func CheckIgnored(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || strings.Count(pattern, "/") != 1 {
		return fmt.Errorf(`%.80q is no glob of namespace/name; write one such as "team-a/db" or "sandbox-*/*"`, pattern)
	}
	return nil
}

func (v *Verifier) isIgnored(ref object.Ref) bool {
	name := ref.Namespace + "/" + ref.Name
	if ref.Kind == object.Namespace {
		name = ref.Name + "/"
	}
	return ref != v.source && slices.ContainsFunc(v.Ignored, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // It has passed CheckIgnored.
		return matches
	})
}

// passOverIgnored keeps those items in the report, so that a pattern which is too wide can be seen.
func (v *Verifier) passOverIgnored(items []Item) []Item {
	for i, item := range items {
		// A report names only some workloads, so passing over those would hide the rest. A whole cluster can be passed over, by the name of its copy.
		ref := item.Object
		if item.Cluster != "" {
			ref = item.hubCopy
		}
		if item.Outcome != Current && v.isIgnored(ref) {
			items[i] = Item{Cluster: item.Cluster, Object: item.Object, Pods: item.Pods, Verdict: verdict(Unrelated, Ignored, "--ignore passes over it; it would be %s (%s)", item.Outcome, item.Reason)}
		}
	}
	return items
}

// unchecked returns where else the value may go, as far as the caller's flags or rights hide that.
func (v *Verifier) unchecked(source *informers.Loaded) []Item {
	var items []Item
	if v.LeavesKongOut && source.Ref().Kind == object.Secret && (!source.Data["tls.crt"].Empty() || source.Rules.KongCA) {
		items = append(items, Item{Object: source.Ref(), Verdict: verdict(Unknown, NotChecked, "Kong is not checked; pass --kong-admin-url and --kong-tag")})
	}
	coverage := v.objects.Coverage()
	if coverage.IsWholeCluster() {
		return items
	}
	mayLeaveCoverage := source.Rules.HasConsents() || slices.ContainsFunc(source.Rules.Pushes(), func(push annotations.Push) bool {
		names, areSpelledOut := push.Within()
		return !areSpelledOut || slices.ContainsFunc(slices.Collect(names.All()), func(name string) bool { return !coverage.Lists(name) })
	})
	if v.IsNarrowed && (mayLeaveCoverage || source.Rules.HasOwnError(annotations.Pushing|annotations.Consenting)) {
		items = append(items, Item{Object: source.Ref(), Verdict: verdict(Unknown, NotChecked, "the value may also go to namespaces that are not in --namespaces")})
	}
	for _, name := range coverage.Unreadable() {
		items = append(items, Item{Object: object.NamespaceRef(name), Verdict: verdict(Unknown, Forbidden, "the namespace does not exist, or you may not read its Secrets and ConfigMaps")})
	}
	return items
}
