package dialect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
)

// keyferry's own annotations.
const (
	nativePrefix = "keyferry.io/"

	replicateToKey         = nativePrefix + "replicate-to"
	replicateToSelectorKey = nativePrefix + "replicate-to-selector"
	replicateAsKey         = nativePrefix + "replicate-as"
	keysKey                = nativePrefix + "keys"
	copyLabelsKey          = nativePrefix + "copy-labels"
	copyAnnotationsKey     = nativePrefix + "copy-annotations"
	deletionPolicyKey      = nativePrefix + "deletion-policy"
	deletionDelayKey       = nativePrefix + "deletion-delay"
	acceptFromKey          = nativePrefix + "accept-from"
	pullFromKey            = nativePrefix + "pull-from"
	pullKeysKey            = nativePrefix + "pull-keys"
	allowPullKey           = nativePrefix + "allow-pull"
	injectCAKey            = nativePrefix + "inject-ca"
	injectCAFromKey        = nativePrefix + "inject-ca-from"
	injectCAKeyKey         = nativePrefix + "inject-ca-key"
	caOverlapKey           = nativePrefix + "ca-overlap"
	tlsFromKey             = nativePrefix + "tls-from"
	destinationCAFromKey   = nativePrefix + "destination-ca-from"
	kongSNIsKey            = nativePrefix + "kong-snis"
)

type usage struct {
	scope Scope
	kinds []object.Kind
}

var (
	onSources    = []object.Kind{object.Secret, object.ConfigMap}
	onConfigMaps = []object.Kind{object.ConfigMap}
	onRoutes     = []object.Kind{object.Route}

	nativeKeys = map[string]usage{
		replicateToKey:         {Pushing, onSources},
		replicateToSelectorKey: {Pushing, onSources},
		replicateAsKey:         {Pushing, onSources},
		keysKey:                {Exporting, onSources},
		copyLabelsKey:          {Pushing, onSources},
		copyAnnotationsKey:     {Pushing, onSources},
		deletionPolicyKey:      {Pushing, onSources},
		deletionDelayKey:       {Pushing, onSources},
		acceptFromKey:          {Pushing, []object.Kind{object.Namespace}},
		pullFromKey:            {Pulling, onSources},
		pullKeysKey:            {Pulling, onSources},
		allowPullKey:           {Consenting, onSources},
		injectCAKey:            {Injecting, []object.Kind{object.ConfigMap, object.Route}},
		injectCAFromKey:        {Injecting, onConfigMaps},
		injectCAKeyKey:         {Injecting, onConfigMaps},
		caOverlapKey:           {Injecting, onConfigMaps},
		tlsFromKey:             {Serving, onRoutes},
		destinationCAFromKey:   {Serving, onRoutes},
		kongSNIsKey:            {Serving, []object.Kind{object.Secret}},
	}
)

// maxUnknownKeys bounds the work, and the message, for an object full of them.
const maxUnknownKeys = 3

// checkKeys finds keyferry.io/ annotations that mean nothing on this object.
// A misspelt one must not count as absent, because that would publish or delete data.
func (r *reader) checkKeys() {
	var unknown []string
	for key := range r.meta.Annotations {
		if len(key) >= len(nativePrefix) && strings.EqualFold(key[:len(nativePrefix)], nativePrefix) &&
			!slices.Contains(nativeKeys[key].kinds, r.self.Kind) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	for _, key := range unknown[:min(len(unknown), maxUnknownKeys)] {
		nearest := nearestKey(strings.ToLower(key))
		use := nativeKeys[nearest]
		text := fmt.Sprintf("%q is not a known annotation; did you mean %s?", key, nearest)
		if key == nearest {
			text = fmt.Sprintf("%s belongs on a %s, not on a %s; remove it", key, use.kinds[0], r.self.Kind)
		}
		// The gateway's queue may be off, so the replication queue reports this too.
		if use.scope == Serving {
			use.scope |= Pushing
		}
		r.messages.problems = append(r.messages.problems, problem{dialect: native, scope: use.scope, unknownKey: true, text: text})
	}
}

func nearestKey(key string) string {
	return slices.MinFunc(slices.Sorted(maps.Keys(nativeKeys)), func(a, b string) int {
		return editDistance(key, a) - editDistance(key, b)
	})
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
