package annotations

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// This file has what a hub says about its clusters, and what it forwards to them.

// clusterLabel is among the cached labels of a Namespace that stands for a cluster, so that every Audience sees it. No real label can have this key.
const clusterLabel = "(cluster)"

// LabelsOf returns the labels by which lists and selectors are to judge a Namespace.
func LabelsOf(own labels.Set, admission Admission) labels.Set {
	if !admission.IsCluster {
		return own
	}
	return labels.Merge(own, labels.Set{clusterLabel: ""})
}

// IsForClusters reports whether the audience has only namespaces that stand for clusters. Any other audience has none of those.
func (a Audience) IsForClusters() bool {
	return a.isForClusters
}

func (a Audience) fitsKindOf(namespaceLabels labels.Set) bool {
	return a.isForClusters == namespaceLabels.Has(clusterLabel)
}

// forwardedKeys go from a source to its mirrors. The waves and replicate-to-clusters do not, so there are no loops.
var forwardedKeys = []string{
	replicateToKey, replicateToSelectorKey, copyLabelsKey, copyAnnotationsKey, deletionPolicyKey, deletionDelayKey, missingSourceDelayKey, maxRestartsKey, validateKey,
}

// Forward is the annotations that a mirror gets, as a JSON object. It is empty for a source that goes to no cluster.
type Forward string

var errClustersAreOff = errors.New("needs the queue clusters, without which nothing shows how a cluster fares; add it to --controllers")

// readClusterPush takes the name of the copies.
func readClusterPush(r *reader, name string) {
	clusters, isValid := read(r, Pushing, replicateToClustersKey, nonEmpty(r.parser.parseWave))
	switch {
	case !isValid:
		return
	case r.parser.RefusesClusters:
		r.addProblem(Pushing, replicateToClustersKey, errClustersAreOff)
		return
	}
	forward := forwardOf(r)
	if err := r.reserve(len(forward)); err != nil {
		r.addProblem(Pushing, replicateToClustersKey, err)
		return
	}
	if clusters.selectorKey = replicateToClustersKey; clusters.selector == nil {
		clusters.list.Annotation = replicateToClustersKey
	}
	r.declared.Forward = forward
	r.addPush(Push{Name: name, Audience: Audience{where: []selection{clusters}, isForClusters: true}})
}

func forwardOf(r *reader) Forward {
	forwarded := map[string]string{}
	for _, key := range forwardedKeys {
		if r.has(key) {
			forwarded[key] = r.meta.Annotations[key]
		}
	}
	// The mirror is itself the copy that "." asks for. A list that is written in another way is not a new one to roll out.
	items := slices.DeleteFunc(match.Items(forwarded[replicateToKey]), func(item string) bool { return item == "." })
	forwarded[replicateToKey] = strings.Join(items, ",")
	if len(items) == 0 || !r.has(replicateToSelectorKey) && !slices.ContainsFunc(items, func(item string) bool { return !strings.HasPrefix(item, "!") }) {
		delete(forwarded, replicateToKey)
	}
	text, _ := json.Marshal(forwarded) // Strings always encode.
	return Forward(text)
}

// ForwardOf returns the mark of a copy. It is empty unless the copy is in a cluster's namespace.
func ForwardOf(content object.Content) Forward {
	return Forward(content.Annotations[forwardMark])
}

// Write sets the mark on the editable content of a copy, or removes it.
func (f Forward) Write(content object.Content) {
	setMark(content, forwardMark, string(f), f != "")
}

func readMirrorMark(r *reader) {
	const maxToken = 64
	if token := r.meta.Annotations[mirrorMark]; len(token) <= maxToken {
		r.declared.mirrorToken = strings.Clone(token)
	}
}

// MirrorToken is empty unless the object mirrors a copy on the hub.
func (r *Rules) MirrorToken() string {
	if r.IsCopy() {
		return ""
	}
	return r.mirrorToken
}

// MirrorOf returns the present content of a mirror, which may be zero, as it is to be for a copy on the hub. The marks of the last write stay, and so does what others have added.
func MirrorOf(hubCopy, present object.Content) (object.Content, error) {
	var forwarded map[string]string
	if json.Unmarshal([]byte(ForwardOf(hubCopy)), &forwarded) != nil {
		return present, errors.New("its mark " + forwardMark + " is damaged")
	}
	mirror := present.Editable()
	EraseMarksAndListed(mirror)
	mirror.Type, mirror.Data, mirror.Labels[managedByLabel] = hubCopy.Type, hubCopy.Data, manager
	for _, key := range forwardedKeys {
		text, isForwarded := forwarded[key]
		setMark(mirror, key, text, isForwarded)
	}
	// What the source's copy-labels and copy-annotations name must be on the mirror, to get to its copies.
	listed := ListsOf(hubCopy)
	Lists{Labels: takeListed(mirror.Labels, hubCopy.Labels, listed.Labels), Annotations: takeListed(mirror.Annotations, hubCopy.Annotations, listed.Annotations)}.Write(mirror)
	CountKeyRemoval(mirror, present)
	return mirror, nil
}

func takeListed(to, from map[string]string, listed []string) (taken []string) {
	for _, key := range listed {
		if value, exists := from[key]; exists && !neverCopied(key) {
			to[key], taken = value, append(taken, key)
		}
	}
	return taken
}

// MarkMirror sets on editable content the token of a write, and what was failing before it.
func MarkMirror(content object.Content, token string, leftOut []object.Ref) {
	text, _ := json.Marshal(leftOut) // Strings always encode.
	content.Annotations[mirrorMark] = token
	setMark(content, leftOutMark, string(text), len(leftOut) > 0)
}

// LeftOutOf returns the workloads that were failing before a mirror got its present value.
func LeftOutOf(content object.Content) (leftOut []object.Ref) {
	_ = json.Unmarshal([]byte(content.Annotations[leftOutMark]), &leftOut) // Without a readable mark, every workload counts.
	return leftOut
}
