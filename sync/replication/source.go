package replication

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

func needsSourceCheck(rules *annotations.Rules) bool {
	diagnostics := rules.Diagnostics()
	return exportsData(rules) || len(rules.Finalizers())+len(rules.Ineffective()) > 0 ||
		len(diagnostics.DisabledDialects())+len(diagnostics.Unsupported())+len(diagnostics.Outdated()) > 0 ||
		rules.HasIgnoredRules() || rules.HasOwnError(annotations.Pushing|annotations.Exporting)
}

// exportsData reports whether the object pushes, or has a key filter for those that it consents to.
func exportsData(rules *annotations.Rules) bool {
	return len(rules.Pushes()) > 0 || len(rules.Filters) > 0 && rules.HasRules() && !rules.IsCopy()
}

// planSource reports what is wrong with an object's own rules.
func (r *replicator) planSource(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached := r.objects.Get(ref)
	switch {
	case cached == nil || !needsSourceCheck(cached.Rules):
		return plan.Plan{}, nil
	case cached.Deleting():
		return r.planFinalizers(ctx, cached)
	}
	p := plan.Plan{Findings: remarksOn(cached)}
	if fault := rulesFault(cached); fault != nil && len(cached.Rules.Pushes()) == 0 {
		p.Findings = append(p.Findings, *fault)
		return p, nil
	}
	if !exportsData(cached.Rules) {
		return p, nil
	}

	if err := checkCostly(ctx, cached); err != nil {
		return plan.Plan{}, err
	}
	o, err := r.objects.Load(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	if len(o.Rules.Pushes()) == 0 {
		p.Findings = append(p.Findings, filterFindings(o)...)
		return p, nil
	}
	p.Gauges = sources.Expiries(o)
	p.Findings = append(p.Findings, r.pushFindings(o)...)
	return p, nil
}

// remarksOn returns the findings for annotations that are valid and have no effect.
func remarksOn(o *informers.Object) []plan.Finding {
	subject := plan.About(o)
	findings := subject.Diagnostics(o.Rules.Diagnostics())
	for _, remark := range o.Rules.Ineffective() {
		findings = append(findings, subject.Remark(plan.NoEffect, remark))
	}
	if o.Rules.HasIgnoredRules() {
		// It is only a note on a predecessor's copy, which may have got the annotations from its source.
		findings = append(findings, subject.Warning(plan.RulesOnCopy,
			"the object is a copy, so its own rules have no effect while its source wants it; annotate the source instead").AsNote(o.Rules.Copy == nil))
	}
	return findings
}

// filterFindings says where the key filters do not fit the data.
func filterFindings(o *informers.Loaded) []plan.Finding {
	switch _, err := sources.Export(o); {
	case errors.Is(err, sources.ErrBlank), errors.Is(err, sources.ErrUnfilled):
		return nil
	case err != nil:
		return []plan.Finding{plan.About(o).Invalid(err)}
	}
	var notes []plan.Finding
	for _, filter := range o.Rules.Filters {
		if withheld := filter.DescribeWithheld(o.Data); withheld != nil {
			notes = append(notes, plan.About(o).Remark(plan.KeystoreWithheld, *withheld))
		}
		if missing := filter.DescribeMissing(o.Data); missing != nil {
			notes = append(notes, plan.About(o).Remark(plan.KeyMissing, *missing))
		}
	}
	return notes
}

func (r *replicator) pushFindings(o *informers.Loaded) []plan.Finding {
	var findings []plan.Finding
	subject, pushes := plan.About(o), o.Rules.Pushes()
	isUnnamed := o.Rules.PushesAcrossNamespaces() && !r.config.SourceNamespaces.Matches(o.Namespace)
	if isUnnamed {
		findings = append(findings, r.lackOfConsent(o.Cached())...)
	}
	if fault := findFault(o); fault != nil {
		return append(findings, *fault)
	}

	if isUnnamed {
		return append(findings, filterFindings(o)...)
	}
	switch list := r.findEmptyList(o.Cached(), listWitnesses{}); {
	case !list.exists() && slices.ContainsFunc(pushes, func(push annotations.Push) bool { return r.hasNothingInCommon(push, o.Namespace) }):
		findings = append(findings, subject.Note(plan.NoEffect,
			"no namespace is both allowed and selected for automatic reflection, so no copy is made; correct one of the two"))
	// If the source has copies to hold, planUnwantedCopies gives the Warning.
	case list.exists() && len(r.copiesBySource.Get(o.Ref())) == 0:
		findings = append(findings, subject.Note(plan.NothingSelected, "%s", list).At(list.annotation))
	}
	if unlisted := r.unlistedNamespaces(o.Cached()); len(unlisted) > 0 {
		findings = append(findings, subject.Note(plan.NoEffect, "these namespaces get no copy, since they are not in --namespaces: %s", strings.Join(unlisted, ", ")))
	}
	return append(findings, filterFindings(o)...)
}

// lackOfConsent reports on a source that --source-namespaces does not name. That is a Warning if no namespace takes its copy, or if one that
// it spells out does not. With a pattern it is a note, since "team-*" may well be meant for those that invite it. It reads the same whether or not a namespace exists.
func (r *replicator) lackOfConsent(source *informers.Object) []plan.Finding {
	inviting := r.namespacesThatInvite(source)
	invited := sets.New[string]()
	for _, namespace := range inviting {
		invited.Insert(namespace.Name)
	}
	isSpelledOut, isSurelyRefused := true, false
	for _, push := range source.Rules.Pushes() {
		_, hasOnlyNames := push.Within()
		isSpelledOut = isSpelledOut && hasOnlyNames
		isTaken := push.HasOnlyDot() || slices.ContainsFunc(inviting, func(n *informers.Namespace) bool { return push.Selects(n.Name, n.Labels) })
		isSurelyRefused = isSurelyRefused || !isTaken
		for name := range push.Names() {
			isOwnCopy := name == source.Namespace && (push.HasDot || push.Name == source.Name)
			isSurelyRefused = isSurelyRefused || !isOwnCopy && !invited.Has(name) && push.Selects(name, nil)
		}
	}
	if isSpelledOut && !isSurelyRefused {
		return nil
	}
	return []plan.Finding{plan.About(source).Warning(plan.PushRefused, "%s", r.config.MayNotPush(source.Namespace)).AsNote(!isSurelyRefused)}
}

// unlistedNamespaces returns those that the source spells out, and that keyferry does not watch.
func (r *replicator) unlistedNamespaces(source *informers.Object) []string {
	coverage := r.objects.Coverage()
	if coverage.IsWholeCluster() {
		return nil
	}
	unlisted := sets.New[string]()
	for _, list := range listsOf(source) {
		names, _ := list.Literals()
		unlisted.Insert(slices.DeleteFunc(slices.Collect(names.All()), coverage.Lists)...)
	}
	return sets.List(unlisted)
}

// hasNothingInCommon passes over the source's own namespace, which gets no copy.
func (r *replicator) hasNothingInCommon(push annotations.Push, own string) bool {
	return push.Intersects() && !slices.ContainsFunc(r.namespacesWithin(push), func(n *informers.Namespace) bool { return n.Name != own && push.Selects(n.Name, n.Labels) })
}
