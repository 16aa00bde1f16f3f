package restart

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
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
func (k signingKey) tagFor(w *workload.Workload) string {
	return k.sign(tagSize, "workload", string(w.UID))
}

// placeTag stands for a source, whose name the workload's owner need not learn.
func (k signingKey) placeTag(source object.Ref) string {
	return k.sign(tagSize, "source", source.String())
}

func (k signingKey) signedRollout(w *workload.Workload, started time.Time, places []string) dialect.Rollout {
	signature := k.sign(signatureSize, "rollout", string(w.UID), fmt.Sprint(started.Unix()), strings.Join(places, ","))
	return dialect.Rollout{Started: started, Places: places, Signature: signature}
}

// rolloutOf returns the workload's mark if keyferry wrote it there. A forged one would hold other tenants' restarts up.
func (k signingKey) rolloutOf(w *workload.Workload) dialect.Rollout {
	marked := w.Rules.Marks.Rollout
	if !hmac.Equal([]byte(marked.Signature), []byte(k.signedRollout(w, marked.Started, marked.Places).Signature)) {
		return dialect.Rollout{}
	}
	return marked
}

// keyState is what was found in the key's Secret.
type keyState struct {
	// key is zero if the Secret does not exist or cannot be used.
	key     signingKey
	refusal *plan.Finding
}

type keyHolder struct {
	mu sync.Mutex
	// state is nil until the Secret has been read.
	state *keyState
}

// key returns the zero key while there is none.
func (r *restarter) key(ctx context.Context) (signingKey, error) {
	r.keys.mu.Lock()
	defer r.keys.mu.Unlock()
	if r.keys.state == nil {
		state, err := r.readKey(ctx)
		if err != nil {
			return signingKey{}, err
		}
		r.keys.state = &state
	}
	return r.keys.state.key, nil
}

func (r *restarter) readKey(ctx context.Context) (keyState, error) {
	secret, err := r.keySecret.Read(ctx)
	if err != nil || secret == nil {
		return keyState{}, err
	}
	unusable := secret.Err
	if unusable == nil && len(secret.Data[keyField].Reveal()) < keySize {
		unusable = fmt.Errorf("its key %q has fewer than %d bytes", keyField, keySize)
	}
	if unusable != nil {
		return keyState{refusal: new(secret.Warning(plan.SourceUnusable, "nothing is restarted, since %v; delete this Secret, and keyferry creates a new one", unusable))}, nil
	}
	return keyState{key: signingKey{secret.Data[keyField]}}, nil
}

func (r *restarter) planKey(ctx context.Context) (plan.Plan, error) {
	state, err := r.readKey(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Plan{EventSubject: plan.AboutName(r.KeySecret()), Next: plan.Work{}}
	if r.keys.replace(state) {
		for _, w := range r.workloadsWithRules.List() {
			addWorkload(p.Next, w)
		}
	}
	isWatched := r.scope.Unknown(r.KeyNamespace) == nil
	if !isWatched {
		p.Recheck = keyPeriod
	}
	switch {
	case state.refusal != nil:
		p.Findings = []plan.Finding{*state.refusal}
	case state.key == signingKey{}:
		// Without a watch, no event says that it has been created. A failure is retried with back-off instead.
		p.Incomplete = !isWatched
		p.Steps = []plan.Step{{
			Action: plan.Create, Source: r.KeySecret(), Target: r.KeySecret(), Write: r.createKey,
			Why: plan.Because(plan.NoRestartKey, "the marks on workloads need a random key"),
		}}
	}
	return p, nil
}

// replace reports whether plans may have used another key.
func (h *keyHolder) replace(state keyState) (hasChanged bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	hasChanged = h.state != nil && h.state.key != state.key
	h.state = &state
	return hasChanged
}

func (r *restarter) createKey(ctx context.Context) error {
	random := make([]byte, keySize)
	if _, err := rand.Read(random); err != nil {
		return err
	}
	return r.keySecret.Create(ctx, r.writer, object.Data{keyField: object.NewValue(string(random))})
}
