package annotations

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/object"
)

const (
	kubedPrefix = "kubed.appscode.com/"

	kubedSync            = kubedPrefix + "sync"
	kubedSyncContexts    = kubedPrefix + "sync-contexts"
	kubedOrigin          = kubedPrefix + "origin"
	kubedOriginName      = kubedPrefix + "origin.name"
	kubedOriginNamespace = kubedPrefix + "origin.namespace"
	kubedOriginCluster   = kubedPrefix + "origin.cluster"
)

var kubedMarks = []string{kubedOrigin, kubedOriginName, kubedOriginNamespace, kubedOriginCluster}

var kubedKeys = map[string]usage{kubedSync: {Pushing, onSources}}

func readKubed(r *reader) {
	if selector, ok := read(r, Pushing, kubedSync, parseKubedSync); ok {
		r.addPush(Push{Audience: Audience{where: []selection{{selector: selector, selectorKey: kubedSync}}}, copiesAllLabels: true, copiesAllAnnotations: true})
	}
	if r.has(kubedSyncContexts) {
		r.addUnsupported(kubedSyncContexts, "keyferry works within one cluster, so the copies in other clusters go stale")
	}
	// kubed marks sources too, with their own name.
	origin := object.Ref{Kind: r.self.Kind, Namespace: r.meta.Labels[kubedOriginNamespace], Name: r.meta.Labels[kubedOriginName]}
	if origin.Namespace != "" && origin.Name != "" && origin != r.self {
		r.addPredecessor(Predecessor{Source: origin, copiedLabels: true, copiedAnnotations: true, marks: kubedMarks})
	}
}

func parseKubedSync(text string) (labels.Selector, error) {
	everywhere, err := parseBool(text)
	switch {
	case everywhere || blank(text):
		return labels.Everything(), nil
	case err == nil:
		return labels.Nothing(), nil
	}
	return nonEmpty(parseSelector)(text)
}
