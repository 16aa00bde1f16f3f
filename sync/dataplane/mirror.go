package dataplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// mirror is to the gateway what an informer's cache is to the cluster, and the one place that writes to it.
type mirror struct {
	gateway gateway
	metrics metrics.Queue

	mu sync.Mutex
	// holders is nil until a listing has succeeded, and failure says why.
	holders map[object.Ref]*entity
	owned   map[object.Ref]sets.Set[object.Ref]
	failure error
	// recent is what was recorded since the last listing began, and may be newer than its pages.
	recent map[object.Ref]*entity
}

func (m *mirror) refresh(ctx context.Context) error {
	m.mu.Lock()
	m.recent = map[object.Ref]*entity{}
	m.mu.Unlock()

	entities, err := m.gateway.list(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure = err; err != nil {
		return err
	}
	m.holders, m.owned = map[object.Ref]*entity{}, map[object.Ref]sets.Set[object.Ref]{}
	for _, e := range entities {
		m.replace(e.ref, e)
	}
	for ref, e := range m.recent {
		m.replace(ref, e)
	}
	return nil
}

// forget drops what another leader may have outdated.
func (m *mirror) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holders, m.owned, m.failure = nil, nil, nil
}

func (m *mirror) loaded() (loaded bool, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.holders != nil, m.failure
}

// holder returns the entity that has an id or a host, or nil.
func (m *mirror) holder(name object.Ref) *entity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.holders[name]
}

func (m *mirror) ownedBy(secret object.Ref) []*entity {
	m.mu.Lock()
	defer m.mu.Unlock()
	var entities []*entity
	for _, ref := range slices.SortedFunc(maps.Keys(m.owned[secret]), object.Ref.Compare) {
		entities = append(entities, m.holders[ref])
	}
	return entities
}

func (m *mirror) owners() []object.Ref {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.owned))
}

// record notes what an id now holds, which may be nothing.
func (m *mirror) record(ref object.Ref, e *entity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent[ref] = e
	m.replace(ref, e)
}

func (m *mirror) replace(ref object.Ref, e *entity) {
	if old := m.holders[ref]; old != nil {
		for _, name := range old.names() {
			if m.holders[name] == old {
				delete(m.holders, name)
			}
		}
		m.owned[old.owner].Delete(ref)
	}
	if e == nil {
		return
	}
	for _, name := range e.names() {
		m.holders[name] = e
	}
	if e.tagged {
		if m.owned[e.owner] == nil {
			m.owned[e.owner] = sets.New[object.Ref]()
		}
		m.owned[e.owner].Insert(e.ref)
	}
}

// check reads an entity before it is written. Kong has no preconditions, and
// the last listing is too old to vouch for the tag.
func (m *mirror) check(ctx context.Context, ref object.Ref) (*entity, error) {
	live, err := m.gateway.get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if m.record(ref, live); live != nil && !live.tagged {
		return nil, fmt.Errorf("%w: %s lacks the tag", plan.ErrOutdated, ref)
	}
	return live, nil
}

// put writes the entity. A host that another has yet to let go of is left for the retry.
func (m *mirror) put(ctx context.Context, want entity) error {
	live, err := m.check(ctx, want.ref)
	if err != nil {
		return err
	}
	if live != nil {
		want.otherTags = live.otherTags
	}
	all := want.hosts
	want.hosts = slices.DeleteFunc(slices.Clone(all), func(host string) bool {
		holder := m.holder(hostRef(host))
		return holder != nil && holder.ref != want.ref
	})
	if !want.sameAs(live) {
		if err := m.gateway.put(ctx, &want); err != nil {
			return err
		}
		m.metrics.Wrote(metrics.Put)
		m.record(want.ref, &want)
	}
	if len(want.hosts) < len(all) {
		return fmt.Errorf("%w: a host is not free yet", plan.ErrOutdated)
	}
	return nil
}

func (m *mirror) delete(ctx context.Context, unwanted *entity) error {
	live, err := m.check(ctx, unwanted.ref)
	if err != nil || live == nil || live.owner != unwanted.owner {
		return err
	}
	if err := m.gateway.delete(ctx, live.ref); err != nil {
		// Kong takes a certificate's SNIs away even when it then refuses to delete it.
		_, _ = m.check(ctx, live.ref)
		return err
	}
	m.metrics.Wrote(metrics.Delete)
	m.record(live.ref, nil)
	return nil
}
