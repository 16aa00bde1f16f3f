package restart

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// maxDigests bounds what is remembered of one version of an object, however many ways there are to pick its keys.
const maxDigests = 64

// absent is the Values of an optional object that does not exist.
const absent = "absent"

// outdated is the Values of an object whose data the pods lack, if it is not known which they have.
const outdated = "outdated"

// digests remembers a hash of the values for each choice of keys, so that the data itself need not be kept.
type digests struct {
	mu     sync.Mutex
	byKeys map[string]string
}

var digestsOf = informers.Memoize(func(*informers.Object) (*digests, error) { return &digests{byKeys: map[string]string{}}, nil })

// keysTag stands for a choice of keys. With nil, that is all of them.
func (k signingKey) keysTag(keys []string) string {
	return k.sign(tagSize, append([]string{"keys"}, keys...)...)
}

func (r *restarter) digestFor(ctx context.Context, key signingKey, w *workloads.Workload, o *informers.Object, keys []string) (annotations.Digest, error) {
	hash, err := r.hashOf(ctx, key, o, keys)
	return annotations.Digest{Keys: key.keysTag(keys), Values: key.valuesDigest(w, o.Ref(), hash)}, err
}

// hashOf reads the data once for each version of the object and choice of keys.
func (r *restarter) hashOf(ctx context.Context, key signingKey, o *informers.Object, keys []string) (string, error) {
	known, _ := digestsOf(o)
	known.mu.Lock()
	defer known.mu.Unlock()
	tag := key.keysTag(keys)
	if known.byKeys[tag] == "" {
		data, isCurrent, err := r.graph.Objects.Peek(ctx, o)
		if err != nil {
			return "", err
		}
		if !isCurrent {
			return "", fmt.Errorf("%w: %s has changed", object.ErrOutdated, o.Ref())
		}
		if len(known.byKeys) == maxDigests {
			clear(known.byKeys)
		}
		known.byKeys[tag] = key.hashOf(data, keys)
	}
	return known.byKeys[tag], nil
}

// valuesDigest differs between workloads, or a tenant could compare a victim's mark with those for guesses of their own.
func (k signingKey) valuesDigest(w *workloads.Workload, ref object.Ref, hash string) string {
	return k.sign(signatureSize, "values", string(w.UID), ref.String(), hash)
}

func (k signingKey) hashOf(data object.Data, keys []string) string {
	if keys == nil {
		keys = data.Keys()
	}
	parts := []string{"data"}
	for _, name := range keys {
		if value, exists := data[name]; exists {
			parts = append(parts, name, value.Reveal())
		}
	}
	return k.sign(sha256.Size, parts...)
}
