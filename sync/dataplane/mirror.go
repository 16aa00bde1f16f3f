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
)

// mirror is to the gateway what an informer's cache is to the cluster, and the one place that writes to it.
type mirror struct {
	gateway gateway
	metrics metrics.Queue

	mu sync.Mutex
	// byID is nil until a listing has succeeded, and listErr says why none has.
	byID        map[object.Ref]*entity
	byHost      map[host]*entity
	idsBySecret map[object.Ref]sets.Set[object.Ref]
	listErr     error
	// secretsByID has the Secrets in use under the id that their certificate has.
	secretsByID map[object.Ref]object.Ref
	// sinceListing is what was read or written since the last listing began. It may be newer than the listing's pages.
	sinceListing map[object.Ref]*entity
}

func (m *mirror) refresh(ctx context.Context, secretsByID map[object.Ref]object.Ref) error {
	m.mu.Lock()
	m.sinceListing = map[object.Ref]*entity{}
	m.mu.Unlock()

	entities, err := m.gateway.list(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listErr = err
	if err != nil {
		return err
	}
	m.secretsByID = secretsByID
	m.byID, m.byHost, m.idsBySecret = map[object.Ref]*entity{}, map[host]*entity{}, map[object.Ref]sets.Set[object.Ref]{}
	for _, e := range entities {
		m.replace(e.ref, e)
	}
	for ref, e := range m.sinceListing {
		m.replace(ref, e)
	}
	return nil
}

func (m *mirror) synced() (synced bool, listErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byID != nil, m.listErr
}

// withID returns the entity that has the id, or nil.
func (m *mirror) withID(ref object.Ref) *entity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byID[ref]
}

// withHost returns the certificate that has the host, or nil.
func (m *mirror) withHost(h host) *entity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byHost[h]
}

// madeFrom returns the tagged entities that were made from the Secret.
func (m *mirror) madeFrom(secret object.Ref) []*entity {
	m.mu.Lock()
	defer m.mu.Unlock()
	var entities []*entity
	for _, ref := range slices.SortedFunc(maps.Keys(m.idsBySecret[secret]), object.Ref.Compare) {
		entities = append(entities, m.byID[ref])
	}
	return entities
}

// secrets returns the Secrets that tagged entities were made from.
func (m *mirror) secrets() []object.Ref {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.idsBySecret))
}

// record notes the entity that now has an id, which may be nil.
func (m *mirror) record(ref object.Ref, e *entity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sinceListing[ref] = e
	m.replace(ref, e)
}

func (m *mirror) replace(ref object.Ref, e *entity) {
	if old := m.byID[ref]; old != nil {
		delete(m.byID, ref)
		m.idsBySecret[old.secret].Delete(ref)
		for _, h := range old.hosts {
			if m.byHost[h] == old {
				delete(m.byHost, h)
			}
		}
	}
	if e == nil {
		return
	}
	// The id decides. Kong's ingress controller leaves certificates with the tags of another, identical Secret, or with none.
	if secret, known := m.secretsByID[ref]; known && e.tagged && e.secret != secret {
		corrected := *e
		corrected.secret, corrected.mistagged = secret, true
		e = &corrected
	}
	m.byID[ref] = e
	for _, h := range e.hosts {
		m.byHost[h] = e
	}
	if e.tagged {
		if m.idsBySecret[e.secret] == nil {
			m.idsBySecret[e.secret] = sets.New[object.Ref]()
		}
		m.idsBySecret[e.secret].Insert(ref)
	}
}

// readBeforeWrite reads an entity and checks that it has the tag. Kong has no
// preconditions, and the tag may have been removed since the last listing.
func (m *mirror) readBeforeWrite(ctx context.Context, ref object.Ref) (*entity, error) {
	live, err := m.gateway.get(ctx, ref)
	if err != nil {
		return nil, err
	}
	m.record(ref, live)
	live = m.withID(ref)
	if live != nil && !live.tagged {
		return nil, fmt.Errorf("%w: %s lacks the tag", object.ErrOutdated, ref)
	}
	return live, nil
}

// put writes the entity as it was planned, and keeps the tags and the alternative certificate that others gave it.
func (m *mirror) put(ctx context.Context, want entity) error {
	live, err := m.readBeforeWrite(ctx, want.ref)
	if err != nil || want.sameAs(live) {
		return err
	}
	for _, h := range want.hosts {
		if other := m.withHost(h); other != nil && other.ref != want.ref {
			return fmt.Errorf("%w: %s still has the host %s", object.ErrOutdated, other.ref, h)
		}
	}
	want.mistagged, want.otherTags, want.alternative = false, nil, alternative{}
	if live != nil {
		want.otherTags = live.otherTags
	}
	if live != nil && live.alternative.fitsBeside(want.certificate) {
		want.alternative = live.alternative
	}
	if err := m.gateway.put(ctx, &want); err != nil {
		return err
	}
	m.metrics.Wrote(metrics.Put)
	m.record(want.ref, &want)
	return nil
}

func (m *mirror) delete(ctx context.Context, unwanted *entity) error {
	live, err := m.readBeforeWrite(ctx, unwanted.ref)
	if err != nil || live == nil || live.secret != unwanted.secret {
		return err
	}
	if err := m.gateway.delete(ctx, live.ref); err != nil {
		// Kong removes a certificate's SNIs even when it then refuses to delete it, so the mirror must be updated.
		_, _ = m.readBeforeWrite(ctx, live.ref)
		return err
	}
	m.metrics.Wrote(metrics.Delete)
	m.record(live.ref, nil)
	return nil
}
