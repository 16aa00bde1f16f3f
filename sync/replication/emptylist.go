package replication

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// emptyList is a source's list of namespaces that matches none. The zero value says that there is no such list.
type emptyList struct {
	annotation string
	// matchesAsGlob says that it holds regular expressions, which would match if they were globs.
	matchesAsGlob bool
	// isOfListed says that keyferry knows only the namespaces of --namespaces.
	isOfListed bool
}

func (l emptyList) exists() bool {
	return l.annotation != ""
}

func (l emptyList) String() string {
	text := l.annotation + " matches no namespace"
	if l.isOfListed {
		text += " of --namespaces that keyferry can read"
	}
	if l.matchesAsGlob {
		text += ` (it would match as a glob, but it takes regular expressions: write ".*" for "*")`
	}
	return text
}

// listWitnesses has, by annotation, one namespace that the list matches. While that one exists, no search is needed.
type listWitnesses map[string]string

// findEmptyList returns the first such list of a source, which may be nil.
func (r *replicator) findEmptyList(source *informers.Object, witnesses listWitnesses) emptyList {
	if source == nil {
		return emptyList{}
	}
	for _, list := range listsOf(source) {
		if !r.namespaceExists(witnesses[list.Annotation]) {
			witnesses[list.Annotation] = r.anyNamespaceIn(list)
		}
		if witnesses[list.Annotation] == "" {
			globs, valid := list.AsGlobs()
			return emptyList{annotation: list.Annotation, matchesAsGlob: valid && r.anyNamespaceIn(globs) != "", isOfListed: !r.objects.Coverage().IsWholeCluster()}
		}
	}
	return emptyList{}
}

func listsOf(source *informers.Object) []annotations.NamespaceList {
	var lists []annotations.NamespaceList
	for _, push := range source.Rules.Pushes() {
		// A list that is forwarded may be meant only for the namespaces of the clusters.
		if source.Rules.Forward == "" || push.IsForClusters() {
			lists = append(lists, push.Lists()...)
		}
	}
	return lists
}

// anyNamespaceIn returns "" if the list matches none.
func (r *replicator) anyNamespaceIn(list annotations.NamespaceList) string {
	names, complete := list.Literals()
	for name := range names.All() {
		if r.namespaceExists(name) {
			return name
		}
	}
	if complete {
		return ""
	}
	for _, namespace := range r.namespaces.List() {
		if list.Includes(namespace.Name) {
			return namespace.Name
		}
	}
	return ""
}

func (r *replicator) namespaceExists(name string) bool {
	return r.namespaces.Get(object.NamespaceRef(name)) != nil
}
