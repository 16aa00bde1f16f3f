package dataplane

import (
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
)

// minShared is the number of claimants from which they are worked out once for all of them.
const minShared = 8

// claimants is the Secrets, existing or not, that ask for one host or one CA's id.
type claimants struct {
	all sets.Set[object.Ref]
	// candidates has those that exist and are not frozen, oldest first.
	candidates []object.Ref
	// unusable is how many of the oldest candidates are known not to be usable.
	unusable atomic.Int64
}

// sharedClaimants keeps the claimants of each host or id that many ask for, until the event handlers see one of them change.
type sharedClaimants struct {
	mu         sync.Mutex
	byHostOrID map[object.Ref]*claimants
}

func (s *sharedClaimants) forgetAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byHostOrID = map[object.Ref]*claimants{}
}

func (s *sharedClaimants) forget(hostOrID object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byHostOrID, hostOrID)
}

func (f *feeder) claimantsOf(hostOrID object.Ref, find func() []object.Ref) *claimants {
	shared := &f.shared
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if known := shared.byHostOrID[hostOrID]; known != nil {
		return known
	}
	c := &claimants{all: sets.New(find()...)}
	var candidates []*informers.Object
	for ref := range c.all {
		if secret := f.secrets.Alive(ref); secret != nil && f.whyFrozen(secret) == nil {
			candidates = append(candidates, secret)
		}
	}
	slices.SortFunc(candidates, informers.ByAge)
	c.candidates = refsOf(candidates)
	if len(c.all) >= minShared {
		shared.byHostOrID[hostOrID] = c
	}
	return c
}
