package payload

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const kib = 1 << 10

func secret(value string) Raw {
	return Raw{Kind: object.Secret, Bytes: map[string][]byte{"k": []byte(value)}}
}

func distinct(i, size int) *Summary {
	return NewSummary(secret(fmt.Sprintf("%*d", size, i)))
}

func TestEveryDifferenceChangesTheDigest(t *testing.T) {
	long := strings.Repeat("a", separateValue)
	digests := map[Digest]int{}
	for i, raw := range []Raw{
		{}, {Kind: object.Secret}, {Type: "a"}, {Immutable: true},
		{Text: fixture.Map{"a": "b"}}, {Text: fixture.Map{"ab": ""}}, {Bytes: map[string][]byte{"a": []byte("b")}},
		{Text: fixture.Map{"a": long}}, {Text: fixture.Map{"a": long + "b"}}, {Text: fixture.Map{"b": long}},
		{Meta: metav1.ObjectMeta{Labels: fixture.Map{"a": "b"}}}, {Meta: metav1.ObjectMeta{Annotations: fixture.Map{"a": "b"}}},
		{Meta: metav1.ObjectMeta{Finalizers: []string{"a"}}}, {Meta: metav1.ObjectMeta{GenerateName: "a"}},
		{Meta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Name: "a"}}}},
	} {
		digest := NewSummary(raw).Digest
		if other, taken := digests[digest]; taken {
			t.Errorf("objects %d and %d have one digest", other, i)
		}
		digests[digest] = i
		fixture.Equal(t, "the digest of the same object", NewSummary(raw).Digest, digest)
	}
}

func TestEqualContentIsHeldOnce(t *testing.T) {
	store := NewStore(DefaultBudget())
	first, handle := store.Add(distinct(0, 4*kib))
	cost := store.keptCost.Load()
	second, _ := store.Add(distinct(0, 4*kib))
	fixture.Equal(t, "whether both are the kept content", first == second && first == handle.Whole(), true)
	fixture.Equal(t, "cost after the second", store.keptCost.Load(), cost)
}

func TestLargeValuesStayWithinTheBudget(t *testing.T) {
	store := NewStore(Budget{Kept: 1024 * kib, Recent: 1024 * kib})
	var handles []Handle
	held := fixture.HeapGrowth(func() {
		for i := range 300 {
			content, handle := store.Add(distinct(i, 100*kib))
			fixture.Equal(t, "length of the value", len(content.Data["k"].Reveal()), 100*kib)
			handles = append(handles, handle)
		}
	})
	fixture.AtMost(t, "bytes held", held, 2048*kib)
	oldest, _ := store.Get(distinct(0, 100*kib).Digest)
	newest, _ := store.Get(distinct(299, 100*kib).Digest)
	fixture.Equal(t, "which of the oldest and the newest are there", []bool{oldest != nil, newest != nil}, []bool{false, true})
	_, small := store.Add(distinct(0, 10))
	fixture.Equal(t, "whether a small object is still kept", small.Whole() != nil, true)
	runtime.KeepAlive(handles)
}

func TestSmallObjectsStayWithinTheBudget(t *testing.T) {
	store, handles := NewStore(Budget{Kept: 1024 * kib, Recent: 1024 * kib}), make([]Handle, 20_000)
	held := fixture.HeapGrowth(func() {
		for i := range handles {
			_, handles[i] = store.Add(distinct(i, 200))
		}
	})
	// The rest is the table of digests, which keeps its largest size.
	fixture.AtMost(t, "bytes held", held, 3072*kib)
	runtime.KeepAlive(handles)
}

func TestRoomComesBackWhenItsObjectsHaveGone(t *testing.T) {
	store := NewStore(DefaultBudget())
	for i := range 100 {
		store.Add(distinct(i, 4*kib))
	}
	for range 1000 {
		if store.keptCost.Load() == 0 {
			return
		}
		runtime.GC()
	}
	t.Fatalf("%d bytes are still counted", store.keptCost.Load())
}
