// Package verify answers whether an object's present value has reached its targets, and the Pods that use those.
// It may call a Pod stale that is not, and must never call a stale one current. judge.go has the rules for Pods.
package verify

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Verifier reads the cluster with the caller's rights.
type Verifier struct {
	Client    kubernetes.Interface
	Objects   informers.Objects
	Dialects  annotations.Dialects
	Functions []plan.Function

	// IsStrict makes every mounted Pod stale.
	IsStrict bool
	// ListsCurrent has the text list what is current too.
	ListsCurrent bool
	// IsNarrowed says that the daemon may fill namespaces outside --namespaces.
	IsNarrowed bool
	// LeavesKongOut says that the daemon feeds a gateway which the Functions do not look at.
	LeavesKongOut bool
}

// Verify fails with object.ErrOutdated if the value changes meanwhile.
func (v Verifier) Verify(ctx context.Context, ref object.Ref) (*Report, error) {
	source, err := informers.Load(ctx, v.Objects, v.Objects.Alive(ref))
	switch {
	case err != nil:
		return nil, err
	case source == nil:
		return nil, fmt.Errorf("%s does not exist", ref)
	case source.Rules.Copy != nil:
		return nil, fmt.Errorf("%s is a copy, and may not have its source's value; verify %s instead", ref, source.Rules.Copy.Source.KubectlArgs())
	}
	links, err := explain.Chain(ctx, ref, v.Functions)
	if err != nil {
		return nil, err
	}
	c, err := v.followChain(ctx, source, links)
	if err != nil {
		return nil, err
	}
	namesakes, err := v.findNamesakes(ctx, source, c)
	if err != nil {
		return nil, err
	}
	pods, err := v.verifyPods(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := informers.Confirm(ctx, v.Objects, ref, source.Cached()); err != nil {
		return nil, err
	}
	return newReport(slices.Concat(c.items(), namesakes, pods, v.unchecked(source)), v.ListsCurrent), nil
}

// unchecked returns where else the value may go, as far as the caller's flags or rights hide that.
func (v Verifier) unchecked(source *informers.Loaded) []Item {
	var items []Item
	if v.LeavesKongOut && source.Ref().Kind == object.Secret && (!source.Data["tls.crt"].Empty() || source.Rules.KongCA) {
		items = append(items, Item{Object: source.Ref(), Verdict: verdict(Unknown, NotChecked, "Kong is not checked; pass --kong-admin-url and --kong-tag")})
	}
	coverage := v.Objects.Coverage()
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
