package content

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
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
	long := strings.Repeat("a", largeValue)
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

func TestEqualContentAndEqualValuesAreCountedOnce(t *testing.T) {
	store := NewStore[struct{}](DefaultBudget())
	first := store.Add(distinct(0, 100*kib))
	size := store.kept.size
	fixture.Equal(t, "whether both are one kept entry", first == store.Add(distinct(0, 100*kib)) && first.IsKept, true)
	fixture.Equal(t, "size after the second", store.kept.size, size)

	labelled := distinct(0, 100*kib).raw
	labelled.Meta.Labels = fixture.Map{"a": "b"}
	store.Add(NewSummary(labelled))
	fixture.AtMost(t, "size with the same value in other content", store.kept.size, size+2*kib)
}

func TestLargeValuesStayWithinTheBudget(t *testing.T) {
	store := NewStore[struct{}](Budget{Kept: 1024 * kib, Recent: 1024 * kib})
	held := fixture.HeapGrowth(func() {
		for i := range 300 {
			fixture.Equal(t, "length of the value", len(store.Add(distinct(i, 100*kib)).Data["k"].Reveal()), 100*kib)
			store.Get(distinct(1, 100*kib).Digest)
		}
	})
	fixture.AtMost(t, "bytes held", held, 2048*kib)
	has := func(i int) bool { return store.Get(distinct(i, 100*kib).Digest) != nil }
	fixture.Equal(t, "which of the oldest, one in use and the newest are there", []bool{has(0), has(1), has(299)}, []bool{false, true, true})
	fixture.Equal(t, "whether a small object is still kept", store.Add(distinct(0, 10)).IsKept, true)
}

func TestSmallObjectsStayWithinTheBudget(t *testing.T) {
	store := NewStore[struct{}](Budget{Kept: 1024 * kib, Recent: 1024 * kib})
	held := fixture.HeapGrowth(func() {
		for i := range 20_000 {
			store.Add(distinct(i, 200))
		}
	})
	fixture.AtMost(t, "bytes held", held, 2048*kib)
	runtime.KeepAlive(store)
}

func TestSweepDropsWhatNoObjectHas(t *testing.T) {
	store := NewStore[struct{}](Budget{Kept: 1024 * kib, Recent: 1024 * kib})
	for i := range 100 {
		store.Add(distinct(i, 4*kib))
	}
	inUse := sets.New(distinct(0, 4*kib).Digest)
	fixture.Equal(t, "whether new content is left", store.Sweep(inUse), true)
	fixture.Equal(t, "entries", len(store.entries), 100)
	fixture.Equal(t, "whether any is left the second time", store.Sweep(inUse), false)
	fixture.Equal(t, "entries", len(store.entries), 1)
	store.Sweep(nil)
	fixture.Equal(t, "what is still counted", []int{store.kept.size, store.recent.size, len(store.kept.users), len(store.recent.users), store.order.Len()}, make([]int, 5))
}
