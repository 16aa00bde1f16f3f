package replication

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// contents is the type and data that a copy should have.
type contents struct {
	secretType corev1.SecretType
	// copied comes from the source, and own is what a merged copy has besides.
	copied, own object.Data
	merged      bool
	// overwrites is the Warning to send if keys of the copy's own get the source's values, and conflicts that for keys which keep their own.
	overwrites []plan.Event
	conflicts  []plan.Finding
}

func (p contents) data() object.Data {
	if len(p.own) == 0 {
		return p.copied
	}
	return p.own.With(p.copied)
}

// contentsFor returns the contents of a copy of from, which must have no fault. The predecessor is given if the copy is being adopted.
func contentsFor(s *situation, present object.Content, from *informers.Loaded, push annotations.Push, predecessor *annotations.Predecessor) contents {
	previous := s.previousMarks()
	var own object.Data
	// A merged copy keeps its own keys even if its source changes to a dialect that does not merge.
	if push.Merge || previous != nil {
		own = ownKeys(present, previous, predecessor)
	}
	exported, _ := sources.Export(from)
	var p contents
	statedType := from.Rules.CopyType
	p.secretType, p.copied = fitType(cmp.Or(statedType, from.Type), sources.KeepBundle(from, nil, exported, present.Data.Without(own.Keys()...)))
	p.copied, p.overwrites, p.conflicts = sources.SpareOwnKeys(s.targetSubject(), from.Ref(), own, p.copied, s.marks != nil)
	p.own = own.Without(p.copied.Keys()...)
	p.merged = push.Merge || len(p.own) > 0
	if p.merged && s.marked != nil && (len(p.own) > 0 || statedType == "" && p.copied.Fits(present.Type) == nil) {
		p.secretType = present.Type
	}
	return p
}

// fitType adapts a source's type and its filtered data to each other.
func fitType(secretType corev1.SecretType, data object.Data) (corev1.SecretType, object.Data) {
	switch {
	case data.Fits(secretType) == nil:
		return secretType, data
	case secretType == corev1.SecretTypeTLS:
		return secretType, data.WithTLSKeys()
	}
	return corev1.SecretTypeOpaque, data
}

// ownKeys returns the data that did not come into a copy from its source.
func ownKeys(present object.Content, marks *annotations.Marks, predecessor *annotations.Predecessor) object.Data {
	switch lists := annotations.ListsOf(present); {
	case marks != nil && lists.Merged:
		return present.Data.Without(lists.Keys...)
	case marks == nil && predecessor != nil:
		return present.Data.Without(predecessor.Keys(present)...)
	}
	return nil
}

func (s *situation) presentContent() object.Content {
	if s.marked == nil {
		return object.Content{}
	}
	return s.marked.Content()
}

func (s *situation) targetSubject() plan.Subject {
	if s.existing == nil {
		return plan.AboutName(s.target)
	}
	return plan.About(s.existing)
}

// previousMarks returns keyferry's marks on the target, even if they were written on another object.
func (s *situation) previousMarks() *annotations.Marks {
	if s.marked == nil {
		return nil
	}
	return cmp.Or(s.marked.Rules.Clone, s.marks)
}

// copyFrom decides how the target becomes a copy of from. The predecessor is given if the copy is being adopted.
func copyFrom(s *situation, from *informers.Loaded, push annotations.Push, predecessor *annotations.Predecessor) decision {
	c := s.claimWith(from)
	d := copyData(s, from, from.Rules.Forward, push, predecessor)
	if wait := c.wait; wait != nil && d.holding != plan.HoldsOffered {
		if wait.Stable != nil {
			d = copyData(s, wait.Stable, wait.Forward, push, predecessor)
		}
		d = d.whileWaiting(wait)
	}
	if d.holding == plan.HoldsOther || d.holding == plan.HoldsNothing {
		d.dataFrom = c.source
	}
	return d.withConflictWarnings(s, from.Ref())
}

// whileWaiting turns the decision for the stable value, or for the present one if there is no other, into that for a copy whose wave has not come.
func (d decision) whileWaiting(wait *sources.Wait) decision {
	if d.holding == plan.HoldsOffered {
		d.holding = plan.HoldsStable
	}
	if d.action == plan.InSync || wait.Forbids(d.holding) {
		d.action = ""
	}
	d.recheck = plan.Sooner(d.recheck, wait.Recheck)
	return d.with(wait.Note)
}

// copyData is copyFrom without regard to waves.
func copyData(s *situation, from *informers.Loaded, forward annotations.Forward, push annotations.Push, predecessor *annotations.Predecessor) decision {
	present := s.presentContent()
	p := contentsFor(s, present, from, push, predecessor)
	content := present.Editable()
	content.Type, content.Data = p.secretType, p.data()
	if s.previousMarks() != nil {
		annotations.EraseMarksAndListed(content)
	}
	if predecessor != nil {
		predecessor.RemoveCopiedOwnerKeys(content)
	}
	marks := annotations.Marks{Source: from.Ref(), Dialect: push.Dialect, Retention: from.Rules.Retention}
	lists := annotations.Lists{Merged: p.merged, Keys: p.copied.Keys()}
	lists.Labels = copySelected(content.Labels, from.Labels, push.CopiesLabel)
	lists.Annotations = copySelected(content.Annotations, from.Annotations, push.CopiesAnnotation)
	lists.Write(content)
	marks.Write(content, s.target)
	if push.IsForClusters() {
		forward.Write(content)
	}
	origins := sources.OriginsOf(from.Cached())
	origins.Write(content)
	annotations.CountKeyRemoval(content, present)
	annotations.DeferNewMarks(content, present)

	d := chooseAction(s, plan.About(from), present, content, len(p.own) > 0)
	if d.action != "" {
		// To a cluster, the namespaces that it is to pass the data on to are part of the value.
		isEqual := s.marked != nil && maps.Equal(content.Data, s.marked.Data) && annotations.ForwardOf(content) == annotations.ForwardOf(present)
		d.holding = plan.HoldingOf(isEqual, s.marked == nil)
	}
	if d.holding == plan.HoldsOther {
		if warning, holdsFor := sources.KeepGoodPair(from, s.target, s.marked.Data, content.Data, s.now); warning != nil {
			d = decision{findings: []plan.Finding{*warning}, recheck: holdsFor}
		} else if warning := s.lost.Refuse(plan.About(from), origins, s.marked.Data, content.Data); warning != nil {
			d = noAction(warning.For(s.target))
		}
	}
	d.source, d.content, d.events, d.findings = plan.About(from), content, p.overwrites, append(d.findings, p.conflicts...)
	if statedType := from.Rules.CopyType; statedType != "" && statedType != content.Type {
		d = d.with(plan.About(from).Warning(plan.TypeMismatch, "the copy has keys of its own, and so keeps its type; save those and delete it").For(s.target))
	}
	d.desiredState = plan.FingerprintOf(string(from.UID), from.ResourceVersion, strconv.FormatBool(from.HasEarlierData()))
	return d
}

// chooseAction finds the write that gives the target this content.
func chooseAction(s *situation, source plan.Subject, present, next object.Content, hasOwnKeys bool) decision {
	if err := content.CheckSize(next); err != nil {
		return noAction(source.Warning(plan.LimitExceeded, "the copy %v; copy fewer keys or annotations", err).For(s.target))
	}
	if s.marked == nil {
		return decision{action: plan.Create, why: plan.Because(plan.Selected, "the source selects the namespace, and the copy does not exist")}
	}
	if next.Equal(present) {
		return decision{action: plan.InSync}
	}
	if err := next.Data.Fits(next.Type); err != nil {
		return noAction(source.Warning(plan.TypeMismatch, "the copy has keys of its own and keeps its type, but %v; delete the copy", err).For(s.target))
	}
	dataDiffers := !maps.Equal(next.Data, s.marked.Data)
	switch {
	case next.Type != s.marked.Type:
		return replace(s, source, hasOwnKeys, "the copy has another type, and the type of a Secret cannot be changed")
	case dataDiffers && s.marked.Immutable:
		return replace(s, source, hasOwnKeys, "the copy's data differs from the source's, and the copy is immutable")
	case dataDiffers:
		return decision{action: plan.Update, why: plan.Because(plan.OutOfDate, "the copy's data differs from the source's")}
	}
	return decision{action: plan.Update, why: plan.Because(plan.OutOfDate, "the copy's labels or annotations are not current")}
}

func replace(s *situation, source plan.Subject, hasOwnKeys bool, because string) decision {
	switch {
	case s.marked.Deleting():
		return noAction(source.Note(plan.Waiting, "the old copy is being deleted, and has finalizers").For(s.target))
	case hasOwnKeys:
		// A crash between the delete and the create would lose them.
		return noAction(source.Warning(plan.ImmutableTarget, "the copy is immutable and has keys of its own; save those and delete it").For(s.target))
	}
	return decision{action: plan.Replace, why: plan.Because(plan.CannotUpdate, "%s", because)}
}

// copySelected returns the keys that it copied, in order.
func copySelected(to, from map[string]string, selected func(key string) bool) []string {
	var keys []string
	for key, value := range from {
		if selected(key) {
			to[key] = value
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
