package dialect

import (
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/internal/match"
)

const replikatorPrefix = "v1alpha1.replikator.pecke.tt/"

var (
	oldReplikatorPrefixes = []string{"v1alpha1.replikator.gpuninja.com/", "v1alpha1.tls-replicator.gpuninja.com/"}
	replikatorFinalizers  = []string{
		"replikator.pecke.tt/finalizer",
		"replikator.gpu-ninja.com/finalizer",
		"finalizer.replikator.gpu-ninja.com/secret",
		"finalizer.tls-replicator.gpu-ninja.com/secret",
	}
)

func readReplikator(r *reader) {
	r.addFilter(replikatorPrefix+"replicate-keys", match.PlainKeys)
	for _, prefix := range oldReplikatorPrefixes {
		r.addFilter(prefix+"replicate-keys", match.PlainKeys)
		switch key := prefix + "enabled"; {
		case !r.has(key):
		case r.has(replikatorPrefix + "enabled"):
			r.addUnsupported(key, "remove it")
		default:
			r.addUse()
			r.messages.outdated = append(r.messages.outdated,
				fmt.Sprintf("%s is from an older replikator and has no effect; change the prefix to %s", key, replikatorPrefix))
		}
	}

	if enabled, _ := read(r, Pushing, replikatorPrefix+"enabled", parseBool); enabled {
		namespaces := match.All()
		if key := replikatorPrefix + "replicate-to"; r.has(key) {
			namespaces, _ = read(r, Pushing, key, match.Namespaces.PlainGlobs)
		}
		r.addPush(Push{where: []selection{{names: namespaces}}, labels: []match.List{match.All()}})
	}

	if r.meta.Labels[managedByLabel] == string(replikator) {
		r.addPredecessor(Predecessor{copiedLabels: true})
	}
	for _, finalizer := range r.meta.Finalizers {
		if slices.Contains(replikatorFinalizers, finalizer) {
			r.addUse()
			r.declared.finalizers = append(r.declared.finalizers, finalizer)
		}
	}
}
