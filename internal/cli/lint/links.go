package lint

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	kfsync "github.com/keyferry/keyferry/sync"
)

// maxKeys is the most that a source may have for its links to be checked, since each target is compared with all of them. docs/commands.md states it.
const maxKeys = 256

// links is the daemon's graph on caches that have only what the files are certain of.
type links struct {
	graph sources.Graph
	known map[object.Ref]subject
	// namespaces are those in known.
	namespaces []*informers.Namespace
	// checked counts the links that have been judged.
	checked *int
}

func (c Config) checkLinks(subjects []subject) (findings []*manifest.Finding, counts LinkCounts) {
	// The caches are never started, so the client needs no connection.
	caches := informers.New(kubernetes.New(nil), nil, kfsync.Parser(c.Config), nil)
	l := links{graph: sources.GraphOf(caches), known: certain(subjects), checked: new(0)}
	cached := factory.NewOverlay(caches.Factory())
	for ref, s := range l.known {
		if raw := s.withoutData(); raw != nil {
			cached.Put(ref, raw)
		}
	}
	l.namespaces = l.graph.Namespaces.List()
	slices.SortFunc(l.namespaces, func(a, b *informers.Namespace) int { return strings.Compare(a.Name, b.Name) })
	for _, s := range subjects {
		if s.review == nil || len(s.review.Invalid) > 0 {
			continue
		}
		findings = append(findings, s.checkFilters()...)
		for _, fill := range s.review.Fills {
			counts.Links += len(slices.DeleteFunc(slices.Clone(fill.Links), func(link annotations.Link) bool { return link.Consent != annotations.OfSource }))
		}
		if l.known[s.ref].Declared == s.Declared {
			findings = append(append(findings, l.check(s)...), l.checkPushes(c, s)...)
		}
	}
	counts.Unchecked = counts.Links - *l.checked
	return findings, counts
}

// certain leaves out an object that is declared in two ways, as for two clusters or by a patch, which may name no namespace.
func certain(subjects []subject) map[object.Ref]subject {
	known, doubtful := map[object.Ref]subject{}, map[object.Ref]bool{}
	for _, s := range subjects {
		switch first, isRepeated := known[s.ref]; {
		case s.review == nil:
		case !s.isKnown, isRepeated && !first.Equal(s.Declared):
			doubtful[s.ref] = true
		case !isRepeated:
			known[s.ref] = s
		}
	}
	for ref := range known {
		if doubtful[ref] || doubtful[object.Ref{Kind: ref.Kind, Namespace: unknownNamespace, Name: ref.Name}] {
			delete(known, ref)
		}
	}
	return known
}

// withoutData returns nil for a kind that is no source and gives no consent.
func (s subject) withoutData() runtime.Object {
	meta := *s.meta()
	switch s.ref.Kind {
	case object.Secret:
		return &corev1.Secret{ObjectMeta: meta, Type: s.Type}
	case object.ConfigMap:
		return &corev1.ConfigMap{ObjectMeta: meta}
	case object.Namespace:
		meta.Labels = labels.Merge(meta.Labels, labels.Set{corev1.LabelMetadataName: meta.Name})
		return &corev1.Namespace{ObjectMeta: meta}
	}
	return nil
}

func (l links) check(target subject) []*manifest.Finding {
	var findings []*manifest.Finding
	for _, fill := range target.review.Fills {
		edges, err := l.edges(target, fill)
		if err != nil {
			return []*manifest.Finding{target.saysOfLinks(manifest.Error, plan.LimitExceeded, err.Error())}
		}
		for _, edge := range edges {
			source, isKnown := l.known[edge.Source]
			if !isKnown || edge.Consent != annotations.OfSource || edge.IsOptional || l.isInvalid(source.ref) || len(source.Keys) > maxKeys {
				continue
			}
			*l.checked++
			switch {
			case edge.NearMiss != nil:
				findings = append(findings, target.saysOfLinks(manifest.Note, plan.NearMiss, ifFilesHaveAll+edge.NearMiss.Message))
			case edge.From == nil && l.isInvalid(object.NamespaceRef(source.ref.Namespace)):
			case edge.From == nil:
				findings = append(findings, l.refusal(target, source, edge.Pulls[0]))
			case edge.Refusal != nil:
				findings = append(findings, target.saysOfLinks(manifest.Error, edge.Refusal.Reason, edge.Refusal.Message))
			default:
				findings = append(findings, target.checkKeysOf(source, edge.Link, len(edges))...)
			}
		}
	}
	return append(findings, target.checkOwnKeys()...)
}

// isInvalid reports whether the object has an error of its own, which is then the only one to report.
func (l links) isInvalid(ref object.Ref) bool {
	s, isKnown := l.known[ref]
	return isKnown && len(s.review.Invalid) > 0
}

func (l links) edges(target subject, fill annotations.Fill) ([]sources.Edge, error) {
	if target.ref.HoldsData() {
		return l.graph.EdgesInto(l.graph.Objects.Get(target.ref), fill)
	}
	return l.graph.Edges(plan.Subject{Ref: target.ref}, fill), nil
}

// refusal is only a note if a Namespace that is not in the files could still allow the link.
func (l links) refusal(target, source subject, pull annotations.Pull) *manifest.Finding {
	message := fmt.Sprintf("%s (%s) does not consent until it has %s", source.ref, source.At(), pull.ConsentFor(target.ref, true))
	decisive := ""
	switch {
	case source.review.Rules.IsCopy():
		message = plan.Subject{}.SourceIsCopy(source.ref).Message
	case pull.CanBeGranted():
		decisive = source.ref.Namespace
	case annotations.ConsentsByLabels(source.Metadata.Annotations):
		decisive = target.ref.Namespace
	}
	if _, isKnown := l.known[object.NamespaceRef(decisive)]; decisive != "" && !isKnown {
		return target.saysOfLinks(manifest.Note, plan.SourceUnavailable, message+"; this is no error, because Namespace "+decisive+" is not in the files and may allow it")
	}
	return target.saysOfLinks(manifest.Error, plan.SourceUnavailable, message)
}

// saysOfLinks returns a finding at the annotation that names the object's sources.
func (s subject) saysOfLinks(severity manifest.Severity, reason plan.Reason, message string) *manifest.Finding {
	location := s.At()
	if i := slices.IndexFunc(annotations.SourceAnnotations, func(key string) bool { return s.Metadata.Annotations[key] != "" }); i >= 0 {
		location = s.LineOf(annotations.SourceAnnotations[i])
	}
	return s.saysAt(location, severity, reason, message)
}
