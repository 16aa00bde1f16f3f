package lint

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// ifFilesHaveAll begins a note that holds only if no namespace of the written name exists outside the files.
const ifFilesHaveAll = "unless the cluster has namespaces that the files do not, "

// maxTried bounds the Namespaces that are tried for one source, so that the time grows with the files and not with their square.
const maxTried = 500

// checkPushes tries a source's pushes on the Namespaces in the files.
func (l links) checkPushes(c Config, s subject) []*manifest.Finding {
	rules := s.review.Rules
	if rules == nil || !rules.PushesAcrossNamespaces() {
		return nil
	}
	var findings []*manifest.Finding
	for _, push := range rules.Pushes() {
		omissions := push.Omissions(l.graph.Census)
		for _, namespace := range l.namespaces[:min(len(l.namespaces), maxTried)] {
			target := object.Ref{Kind: s.ref.Kind, Namespace: namespace.Name, Name: push.Name}
			var slip *annotations.NearMiss
			if push.Has(target, namespace.Labels) {
				slip = push.NearMiss(target, namespace.Labels, l.graph.Census)
			} else if omissions != nil {
				slip = omissions(target, namespace.Labels)
			}
			if slip != nil {
				findings = append(findings, s.says(slip.Annotation, manifest.Note, plan.NearMiss, ifFilesHaveAll+slip.String()))
				break
			}
		}
		if c.KnowsSourceNamespaces && !c.SourceNamespaces.Matches(s.ref.Namespace) && !push.HasOnlyDot() {
			findings = append(findings, l.checkInvitations(c, s, push)...)
		}
	}
	return findings
}

// checkInvitations is for a source that --source-namespaces does not name. It is an error only if the files show a refusal.
func (l links) checkInvitations(c Config, s subject, push annotations.Push) []*manifest.Finding {
	isInvited := func(namespace *informers.Namespace) bool {
		return c.RefusalOfPush(s.ref.Namespace, namespace.Name, namespace.Admission) == nil
	}
	message := c.MayNotPush(s.ref.Namespace)
	if !c.IsGuest(s.ref.Namespace) {
		return []*manifest.Finding{s.says(push.Annotation(), manifest.Error, plan.PushRefused, message)}
	}
	_, isCertain := push.Within()
	for name := range push.Names() {
		switch namespace := l.graph.Namespaces.Get(object.NamespaceRef(name)); {
		case name == s.ref.Namespace || !push.Selects(name, nil):
		case namespace == nil:
			isCertain = false
		case !isInvited(namespace):
			return []*manifest.Finding{s.says(push.Annotation(), manifest.Error, plan.PushRefused, message)}
		}
	}
	if isCertain {
		return nil
	}
	return []*manifest.Finding{s.says(push.Annotation(), manifest.Note, plan.PushRefused, message+"; this is no error, because a Namespace that is not in the files may have that")}
}
