package manifest

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// What a file removes from an object depends on who applies it, and only the object tells who has done so before.

// applier is a tool that has applied an object.
type applier struct {
	// manager is its field manager.
	manager      string
	isServerSide bool
	// applied is what it has applied last. It is nil if that is not known.
	applied fields
}

// The field managers whose ways are known.
const (
	helmManager       = "helm"
	fluxHelmManager   = "helm-controller"
	fluxManager       = "kustomize-controller"
	argoManager       = "argocd-controller"
	kubectlManager    = "kubectl"
	clientSideManager = "kubectl-client-side-apply"
)

// toolMarks begin the labels and annotations that a tool adds to each object, and that no file has.
var toolMarks = map[string][]string{
	helmManager:     {"meta.helm.sh/", "app.kubernetes.io/managed-by"},
	fluxHelmManager: {"meta.helm.sh/", "app.kubernetes.io/managed-by", "helm.toolkit.fluxcd.io/"},
	fluxManager:     {"kustomize.toolkit.fluxcd.io/name"},
	argoManager:     {"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id", "argocd.argoproj.io/instance", "app.kubernetes.io/instance"},
	kubectlManager:  {"applyset.kubernetes.io/part-of"},
}

// newcomer has applied nothing before, so it removes nothing.
var newcomer = applier{manager: kubectlManager, applied: fields{}}

func (a applier) isHelm() bool {
	return a.manager == helmManager || a.manager == fluxHelmManager
}

// isDeploymentTool is true of those that take a whole object for their own.
func (a applier) isDeploymentTool() bool {
	return a.isHelm() || a.manager == fluxManager || a.manager == argoManager
}

func (a applier) String() string {
	if a.isServerSide {
		return a.manager + " (server-side)"
	}
	return a.manager + " (client-side)"
}

// appliersOf returns all that the object shows.
func appliersOf(ctx context.Context, live Raw, ref object.Ref, releases *releases) ([]applier, error) {
	var all []applier
	updaters := map[string]bool{}
	for _, entry := range live.GetManagedFields() {
		switch {
		// kubectl keeps its own annotation under that name.
		case entry.Subresource != "" || entry.Manager == "kubectl-last-applied":
		case entry.Operation == metav1.ManagedFieldsOperationApply:
			all = append(all, applier{manager: entry.Manager, isServerSide: true, applied: factory.OwnedFields(entry)})
		default:
			updaters[entry.Manager] = true
		}
	}
	// A server-side apply by kubectl or Argo CD can leave this annotation behind.
	isLeftBehind := !updaters[clientSideManager] && slices.ContainsFunc(all, func(a applier) bool { return a.manager == kubectlManager || a.manager == argoManager })
	if recorded, found := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; found && !isLeftBehind {
		all = append(all, applier{manager: firstOf(updaters, argoManager, kubectlManager), applied: fieldsOf([]byte(recorded))})
	}
	release, isReleased := releaseOf(live)
	if !isReleased || slices.ContainsFunc(all, applier.isHelm) {
		return all, nil
	}
	applied, err := releases.applied(ctx, release, ref)
	return append(all, applier{manager: firstOf(updaters, fluxHelmManager, helmManager), applied: applied}), err
}

func firstOf(updaters map[string]bool, special, usual string) string {
	if updaters[special] {
		return special
	}
	return usual
}

// likelyAppliers narrows them down to those that may be about to apply the file.
func (d *Declared) likelyAppliers(all []applier, file fields) []applier {
	if i := slices.IndexFunc(all, applier.isHelm); i >= 0 && d.isFromHelm {
		return all[i : i+1]
	}
	likely := slices.DeleteFunc(slices.Clone(all), func(a applier) bool { return !a.isDeploymentTool() && !sharesField(a.applied, file) })
	if len(likely) == 0 {
		likely = slices.DeleteFunc(slices.Clone(all), func(a applier) bool { return a.manager != kubectlManager })
	}
	if len(likely) == 0 {
		return append(all, newcomer)
	}
	return likely
}

func sharesField(applied, file fields) bool {
	keysOf := func(f fields, path []string) []string {
		if path[0] == "data" {
			return slices.Concat(f.under("data").names(), f.under("stringData").names())
		}
		return f.under(path...).names()
	}
	return slices.ContainsFunc([][]string{{"metadata", annotationsField}, {"metadata", labelsField}, {"data"}, {"binaryData"}, {"spec"}}, func(path []string) bool {
		return sets.New(keysOf(applied, path)...).HasAny(keysOf(file, path)...)
	})
}

// prepare changes a file as the tool does before it sends it.
func (a applier) prepare(file fields, live Raw) {
	for field, present := range map[string]map[string]string{labelsField: live.GetLabels(), annotationsField: live.GetAnnotations()} {
		for key, value := range present {
			isMark := slices.ContainsFunc(toolMarks[a.manager], func(prefix string) bool { return strings.HasPrefix(key, prefix) })
			if isMark && !file.has("metadata", field, key) {
				file.ensure("metadata", field)[key] = value
			}
		}
	}
	// kubectl always sends annotations, since it adds its own. Without any, the merge would remove those of others too.
	if !a.isServerSide {
		file.ensure("metadata", annotationsField)
	}
	if plain := file.under("stringData"); a.manager == fluxManager {
		for key := range plain {
			file.ensure("data")[key] = base64.StdEncoding.EncodeToString([]byte(plain.text(key)))
		}
		delete(file, "stringData")
	}
}
