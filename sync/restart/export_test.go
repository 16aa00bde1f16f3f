package restart

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
)

// The tests are in a package of their own, because the harness imports this one.

const (
	HeldAfter = 6
	KeyPeriod = keyPeriod
	KeySize   = keySize
	KeyField  = keyField
)

// MarkOfFormat2 returns the mark of a rollout as f312161 wrote it, with no templates in it.
func MarkOfFormat2(secret string, uid types.UID, started time.Time, source object.Ref) string {
	key, w := signingKey{object.NewValue(secret)}, &workloads.Workload{}
	w.UID = uid
	return key.signedRollout(w, started, []string{key.slotTag(source)}).String()
}
