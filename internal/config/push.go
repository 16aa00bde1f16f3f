package config

import (
	"fmt"

	"github.com/keyferry/keyferry/internal/annotations"
)

// Refusal says why one namespace may not push to another, and how to allow it.
type Refusal struct {
	Message string
	// Withdraws says that the target has shut out a source which the operator allows, so that its copy is unwanted. After any other refusal, the copy stays.
	Withdraws bool
}

// RefusalOfPush returns nil if the operator or the target's namespace consents to the push.
func (c *Config) RefusalOfPush(from, to string, admission annotations.Admission) *Refusal {
	switch {
	case c.IsGuest(from) && admission.Invites(from):
		return nil
	case !c.SourceNamespaces.Matches(from):
		return &Refusal{Message: c.MayNotPush(from)}
	case admission.Stated && !admission.Accepts(from):
		// With --namespaces, accept-from begins to count when a Role is widened, and a change of rights must delete nothing.
		return &Refusal{
			Message:   fmt.Sprintf("the namespace does not accept copies from %s; to allow them, %s", from, admission.Remedy(to, from)),
			Withdraws: len(c.Namespaces) == 0,
		}
	case !admission.Stated && admission.IsCluster:
		return &Refusal{Message: "the namespace stands for a cluster, which takes only what it accepts; to allow copies, " + admission.Remedy(to, from)}
	case !admission.Stated && c.ProtectedNamespaces.Matches(to):
		return &Refusal{Message: "the namespace is protected by --protected-namespaces; to allow copies, " + admission.Remedy(to, from)}
	}
	return nil
}

// IsGuest reports whether a namespace may push only where it is invited: --source-namespaces neither names nor excludes it.
func (c *Config) IsGuest(namespace string) bool {
	return !c.SourceNamespaces.Includes(namespace) && !c.SourceNamespaces.Excludes(namespace)
}

// MayNotPush is the message for a source that --source-namespaces does not name.
func (c *Config) MayNotPush(namespace string) string {
	if !c.IsGuest(namespace) {
		return fmt.Sprintf("namespace %s may not push, since --source-namespaces excludes it; take the exclusion out", namespace)
	}
	return fmt.Sprintf("namespace %[1]s may not push without consent; have the operator add it to --source-namespaces, "+
		"or annotate the target's Namespace with %[2]s=%[1]s", namespace, annotations.AcceptFromAnnotation)
}
