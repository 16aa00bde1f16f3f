package annotations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
)

const (
	replikatorPrefix = "v1alpha1.replikator.pecke.tt/"

	// These follow the prefix of any release.
	replikatorEnabled = "enabled"
	replikatorTo      = "replicate-to"
	replikatorFilter  = "replicate-keys"
)

var (
	oldReplikatorPrefixes = []string{"v1alpha1.replikator.gpuninja.com/", "v1alpha1.tls-replicator.gpuninja.com/"}
	replikatorFinalizers  = []string{
		"replikator.pecke.tt/finalizer",
		"replikator.gpu-ninja.com/finalizer",
		"finalizer.replikator.gpu-ninja.com/secret",
		"finalizer.tls-replicator.gpu-ninja.com/secret",
	}
)

var replikatorKeys = listReplikatorKeys()

func listReplikatorKeys() map[string]usage {
	keys := map[string]usage{}
	for _, prefix := range append([]string{replikatorPrefix}, oldReplikatorPrefixes...) {
		keys[prefix+replikatorEnabled] = usage{Pushing, onSources}
		keys[prefix+replikatorTo] = usage{Pushing, onSources}
		keys[prefix+replikatorFilter] = usage{Exporting, onSources}
	}
	return keys
}

func readReplikator(r *reader) {
	r.addFilter(replikatorPrefix+replikatorFilter, match.PlainKeys)
	enabled, _ := read(r, Pushing, replikatorPrefix+replikatorEnabled, parseBool)
	for _, prefix := range oldReplikatorPrefixes {
		readOldReplikator(r, prefix, enabled)
	}
	if enabled {
		where := everyNamespace()
		if key := replikatorPrefix + replikatorTo; r.has(key) {
			where.list.Annotation = key
			where.list.names, _ = read(r, Pushing, key, match.Namespaces.PlainGlobs)
		}
		r.addPush(Push{Audience: Audience{where: []selection{where}}, copiesAllLabels: true})
	} else {
		r.addIneffective(replikatorPrefix+replikatorTo, `unless enabled is "true"`)
	}

	if r.meta.Labels[managedByLabel] == string(replikator) {
		r.addPredecessor(Predecessor{copiedLabels: true, marks: []string{managedByLabel}})
	}
	for _, finalizer := range r.meta.Finalizers {
		if slices.Contains(replikatorFinalizers, finalizer) && !slices.Contains(r.declared.finalizers, finalizer) {
			r.addUse()
			r.declared.finalizers = append(r.declared.finalizers, finalizer)
		}
	}
}

// readOldReplikator reads the annotations of an earlier release. Only its key filter still applies.
func readOldReplikator(r *reader, prefix string, enabled bool) {
	r.addFilter(prefix+replikatorFilter, match.PlainKeys)
	oldKeys := slices.DeleteFunc([]string{prefix + replikatorEnabled, prefix + replikatorTo, prefix + replikatorFilter},
		func(key string) bool { return !r.has(key) })
	if len(oldKeys) == 0 {
		return
	}
	rename := fmt.Sprintf("change the prefix of %s to %s", strings.Join(oldKeys, " and "), replikatorPrefix)

	switch {
	case enabled && r.has(prefix+replikatorTo) && !r.has(replikatorPrefix+replikatorTo):
		r.addProblem(Pushing, prefix+replikatorTo, fmt.Errorf("is from an older replikator, and without it every namespace would get a copy; %s", rename))
	case r.has(replikatorPrefix + replikatorEnabled):
		for _, key := range oldKeys {
			if key != prefix+replikatorFilter {
				r.addUnsupported(key, "remove it")
			}
		}
	case r.has(prefix + replikatorEnabled):
		r.addUse()
		r.messages.outdated = append(r.messages.outdated, Remark{Key: prefix + replikatorEnabled, Text: fmt.Sprintf("%s is from an older replikator and has no effect; %s", prefix+replikatorEnabled, rename)})
	}
}
