package annotations

import (
	"slices"
	"strings"
)

// otherKnownKeys are no rules. The tools write them, or keyferry says by name that it does not implement them.
var otherKnownKeys = slices.Concat(mittwaldMarks, reflectorMarks, kubedMarks, []string{
	mittwaldKeepOwners, kubedSyncContexts, crossplaneUIDKey, reloaderMatch, reloaderIgnore, reloaderPause, reloaderPausedAt,
	"gpu-ninja.com/template-hash", "updater.gpu-ninja.com/template-hash", reloaderDomain + "last-reloaded-from",
})

// otherKnownPrefixes are the same for families of keys. A later release may write marks that this one does not know.
var otherKnownPrefixes = []string{
	markPrefix, crossplaneToPrefix, oldCrossplanePrefix,
	certUtilsPrefix + "generate-", certUtilsPrefix + "java-keystore", certUtilsPrefix + "cert-", certUtilsPrefix + "source-ca-key",
}

// isUnknownToItsDialect reports whether an annotation is in the domain of a dialect, and is none of its keys.
func isUnknownToItsDialect(key string) bool {
	isKnown := func(known knownKey) bool { return known.key == key }
	return (belongsToDialect(key) || inDomains(key, []string{strings.TrimSuffix(reloaderDomain, "/")})) &&
		!slices.ContainsFunc(knownKeys, isKnown) && !slices.Contains(otherKnownKeys, key) &&
		!slices.ContainsFunc(otherKnownPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
