package restart

import (
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// The marks are a stored format. This one was written with a key of 32 times "k".
func TestStoredMarkIsStillUnderstood(t *testing.T) {
	key := signingKey{object.NewValue(strings.Repeat("k", keySize))}
	w := &workloads.Workload{}
	w.UID = "uid"
	secret := object.Ref{Kind: object.Secret, Namespace: "a", Name: "s"}
	Equal(t, "parts of the marks", []string{
		key.tagFor(w), key.keysTag(nil), key.valuesDigest(w, secret, key.hashOf(object.Data{"k": object.NewValue("v")}, nil)),
		key.signedRollout(w, time.Unix(1e9, 0), []string{key.slotTag(secret)}).String(),
	}, []string{"y-wGF3pX7bq8", "dhqi6RoZBCun", "kX6rCfk1jwntzUnTB3QEdrDz", "2001-09-09T01:46:40Z jWzVptCmJL_t gxXDFRhpYT96lfps8Xa7EHwH"})
}
