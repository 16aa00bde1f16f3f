package restart

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/ownsecret"
	"github.com/keyferry/keyferry/internal/plan"
)

const (
	keyField = "key"
	keySize  = 32
	// keyPeriod is how often the key is read if its namespace is not among those that keyferry watches.
	keyPeriod = time.Minute
)

// signingKey makes every hash that goes into a mark. Without it, nobody can test a guess at a value.
type signingKey struct {
	secret object.Value
}

// sign returns an HMAC of the parts, as text of about size*4/3 characters.
func (k signingKey) sign(size int, parts ...string) string {
	mac := hmac.New(sha256.New, []byte(k.secret.Reveal()))
	for _, part := range parts {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:size])
}

// Sizes in bytes. A tag only tells things apart, and a signature must not be guessed.
const (
	tagSize       = 9
	signatureSize = 18
)

// tagFor differs for a workload that was made from another's YAML, whose marks say nothing about its own pods.
func (k signingKey) tagFor(w *workloads.Workload) string {
	return k.sign(tagSize, "workload", string(w.UID))
}

// slotTag stands for a source, whose name the workload's owner need not learn.
func (k signingKey) slotTag(source object.Ref) string {
	return k.sign(tagSize, "source", source.String())
}

// dataTag stands for one state of a source's data.
func (k signingKey) dataTag(source object.Ref, hash string) string {
	return k.sign(tagSize, "source data", source.String(), hash)
}

func (k signingKey) signedRollout(w *workloads.Workload, started time.Time, items []string) annotations.Rollout {
	signature := k.sign(signatureSize, "rollout", string(w.UID), fmt.Sprint(started.Unix()), strings.Join(items, ","))
	return annotations.Rollout{Started: started, Items: items, Signature: signature}
}

// verified reads the mark if keyferry wrote it on that workload. A forged one would hold other tenants' restarts up.
func (k signingKey) verified(w *workloads.Workload, mark annotations.Rollout) rollout {
	if k == (signingKey{}) || !hmac.Equal([]byte(mark.Signature), []byte(k.signedRollout(w, mark.Started, mark.Items).Signature)) {
		return rollout{}
	}
	return rolloutIn(mark)
}

// key returns the zero key until planKey has found one.
func (r *restarter) key() signingKey {
	return *cmp.Or(r.signingKey.Load(), &signingKey{})
}

// keyring reads the Secret once for each version that the cache shows, or once in keyPeriod if its namespace is not watched.
type keyring struct {
	ownsecret.Secret
	objects informers.Objects

	mu      sync.Mutex
	cached  *informers.Object
	version *ownsecret.Version
	readAt  time.Time
}

// current returns nil if the Secret does not exist.
func (k *keyring) current(ctx context.Context) (*ownsecret.Version, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	cached, unknown := k.objects.Lookup(k.Ref)
	if k.version != nil && cached == k.cached && (unknown == nil && cached != nil || time.Since(k.readAt) < keyPeriod) {
		return k.version, nil
	}
	version, err := k.Read(ctx)
	k.cached, k.version, k.readAt = cached, version, time.Now()
	return version, err
}

func (r *restarter) planKey(ctx context.Context) (plan.Plan, error) {
	secret, err := r.keyring.current(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Plan{EventSubject: plan.AboutName(r.RestartKey()), Next: plan.Work{}}
	_, unknown := r.graph.Objects.Lookup(r.RestartKey())
	isWatched := unknown == nil
	if !isWatched {
		p.Recheck = keyPeriod
	}
	var key signingKey
	switch {
	case secret == nil:
		// Without a watch, no event says that it has been created. A failure is retried with back-off instead.
		p.Incomplete = !isWatched
		p.Steps = []plan.Step{{
			Action: plan.Create, Source: r.RestartKey(), Target: r.RestartKey(), Write: r.createKey,
			Why: plan.Because(plan.NoRestartKey, "the marks on workloads need a random key"),
		}}
	case secret.Err != nil || len(secret.Data[keyField].Reveal()) < keySize:
		cause := cmp.Or(secret.Err, fmt.Errorf("its key %q has fewer than %d bytes", keyField, keySize))
		p.Findings = []plan.Finding{secret.Warning(plan.SourceUnusable, "nothing is restarted, since %v; delete this Secret, and keyferry creates a new one", cause)}
	default:
		key = signingKey{secret.Data[keyField]}
	}
	if key != r.key() {
		r.signingKey.Store(&key)
		for _, known := range r.store.all() {
			addWorkload(p.Next, known.workload.Ref())
		}
	}
	return p, nil
}

func (r *restarter) createKey(ctx context.Context) error {
	random := make([]byte, keySize)
	if _, err := rand.Read(random); err != nil {
		return err
	}
	return r.keyring.Write(ctx, r.writer, nil, object.Content{Type: corev1.SecretTypeOpaque, Data: object.Data{keyField: object.NewValue(string(random))}})
}
