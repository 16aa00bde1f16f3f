package annotations

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// ownershipKeys are the labels and annotations by which a tool claims an object, which it then prunes or overwrites.
var ownershipKeys = sets.New(
	"app.kubernetes.io/instance",
	"helm.sh/chart", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
	"argocd.argoproj.io/instance", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id",
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace", "kustomize.toolkit.fluxcd.io/checksum",
	"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"fluxcd.io/sync-gc-mark", "fluxcd.io/sync-checksum", "helm.fluxcd.io/antecedent",
	"kapp.k14s.io/app", "kapp.k14s.io/association", "kapp.k14s.io/identity", "kapp.k14s.io/original-diff-md5",
	"reconcile.external-secrets.io/managed", "reconcile.external-secrets.io/created-by", "reconcile.external-secrets.io/data-hash",
)

// OwnershipKeyOf returns a label or annotation by which another tool claims the object, or "".
func OwnershipKeyOf(content object.Content) string {
	keys := sets.KeySet(content.Labels).Union(sets.KeySet(content.Annotations))
	return append(sets.List(keys.Intersection(ownershipKeys)), "")[0]
}

// wholeObjectKeys are annotations that hold the whole source, and so would carry its data past a key filter.
var wholeObjectKeys = sets.New(corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "kapp.k14s.io/original-diff")

// isWithheld reports whether a label or annotation stays off a copy unless it is spelled out.
func isWithheld(key string) bool {
	return ownershipKeys.Has(key) || neverCopied(key)
}

// neverCopied reports whether a label or annotation stays off a copy even if it is spelled out.
func neverCopied(key string) bool {
	return key == managedByLabel || wholeObjectKeys.Has(key) || belongsToDialect(key)
}

func belongsToDialect(key string) bool {
	return key == kongCALabel || strings.HasPrefix(key, oldCrossplanePrefix) ||
		slices.ContainsFunc(dialects, func(d dialect) bool { return inDomains(key, d.domains) })
}

func inDomains(key string, domains []string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	domain = strings.ToLower(domain)
	return prefixed && slices.ContainsFunc(domains, func(parent string) bool {
		sub, found := strings.CutSuffix(domain, parent)
		return found && (sub == "" || strings.HasSuffix(sub, "."))
	})
}

// managers has the domain of the labels and annotations of each tool that writes an object's data again. Flux's come before Helm's, which they accompany.
var managers = []struct{ domain, name string }{
	{"toolkit.fluxcd.io", "Flux"}, {"argocd.argoproj.io", "Argo CD"}, {"meta.helm.sh", "Helm"}, {"kapp.k14s.io", "kapp"},
	{"reconcile.external-secrets.io", "External Secrets"}, {"cert-manager.io", "cert-manager"},
}

// ManagerOf names the tool that has put the object into the cluster, as far as its labels and annotations tell. Otherwise it is empty.
func ManagerOf(content object.Content) string {
	keys := slices.Concat(slices.Collect(maps.Keys(content.Labels)), slices.Collect(maps.Keys(content.Annotations)))
	for _, m := range managers {
		if slices.ContainsFunc(keys, func(key string) bool { return inDomains(key, []string{m.domain}) }) {
			return m.name
		}
	}
	if key := OwnershipKeyOf(content); key != "" {
		return "The tool that set " + key
	}
	return ""
}
