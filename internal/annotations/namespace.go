package annotations

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Admission is what a Namespace's annotations say about who may push to it.
type Admission struct {
	// Stated says that the namespace limits what it receives.
	Stated bool
	// Err is an invalid annotation. It freezes everything that is pushed to the namespace.
	Err error
	// IsCluster says that the namespace stands for a cluster, which reads all that is in it.
	IsCluster bool
	// Unread says that keyferry may not read the Namespace, so that its annotations have no effect.
	Unread bool

	from match.List
	// text is the annotation's value, if it is short.
	text string
}

// ParseNamespace reads a Namespace's annotations.
func ParseNamespace(meta *metav1.ObjectMeta) (Admission, Grants) {
	return readNamespace(newReader(object.Namespace, meta))
}

func readNamespace(r *reader) (Admission, Grants) {
	r.checkKeys()
	grants := readGrants(r)
	return readAdmission(r), grants
}

func readAdmission(r *reader) Admission {
	from, stated := read(r, Pushing, acceptFromKey, match.Namespaces.Selection)
	isCluster, _ := read(r, Pushing, clusterKey, parseBool)
	diagnostics := Diagnostics{messages: r.messages}
	admission := Admission{Stated: stated, Err: diagnostics.Err(Pushing), from: from}
	// A cluster must not turn into an ordinary namespace, which a consent to "*" covers, by a slip.
	admission.IsCluster = isCluster || admission.Err != nil && r.has(clusterKey)
	if text := r.meta.Annotations[acceptFromKey]; len(text) <= maxHintedList {
		admission.text = text
	}
	return admission
}

// Accepts reports whether a stated list has the source's namespace.
func (a Admission) Accepts(source string) bool {
	return a.from.Matches(source)
}

// Invites reports whether the list accepts the source's namespace by more than a bare "*", which stands only for those of --source-namespaces.
func (a Admission) Invites(source string) bool {
	return a.Accepts(source) && a.from.NamesBesidesStar(source)
}

// HasInvitations reports whether Invites can hold for any namespace.
func (a Admission) HasInvitations() bool {
	return a.from.HasInclusionBesidesStar()
}

// List returns the stated list.
func (a Admission) List() match.List {
	return a.from
}

// NearMiss returns the slip but for which Accepts would give the other answer, or nil.
func (a Admission) NearMiss(source string, census Census) *NearMiss {
	if !a.Stated {
		return nil
	}
	audience := Audience{where: []selection{{list: NamespaceList{Annotation: acceptFromKey, names: a.from}}}}
	return audience.NearMiss(object.Ref{Namespace: source}, nil, census)
}

// Remedy says how namespace would come to accept copies from source.
func (a Admission) Remedy(namespace, source string) string {
	if a.Unread {
		return "take it out of that flag, or let keyferry get the Namespace, so that " + acceptFromKey + " counts"
	}
	if a.from.Excludes(source) {
		return fmt.Sprintf("remove the exclusion from %s with: kubectl edit namespace %s", acceptFromKey, namespace)
	}
	if a.Stated && a.text == "" {
		return fmt.Sprintf("add %s to %s with: kubectl edit namespace %s", source, acceptFromKey, namespace)
	}
	// A valid list has no quote in it, so it cannot break out of the quoted argument.
	list := strings.Join(append(match.Items(a.text), source), ",")
	return fmt.Sprintf("run: kubectl annotate --overwrite namespace %s '%s=%s'", namespace, acceptFromKey, list)
}
