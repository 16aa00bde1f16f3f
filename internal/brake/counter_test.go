package brake

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestCounterLooksOnlyAtWhatChangedAndStartsAfreshAfterAnError(t *testing.T) {
	a, b, c := object.Ref{Name: "a"}, object.Ref{Name: "b"}, object.Ref{Name: "c"}
	shares := map[object.Ref]Share{a: {"one", 1}, b: {"one", 1}, c: {"other", 2}}
	var counter Counter
	expect := func(failure error, wantLooks, wantTotal int) {
		t.Helper()
		looks := 0
		err := counter.Recount(func() []object.Ref { return slices.Collect(maps.Keys(shares)) }, func(ref object.Ref) (Share, error) {
			looks++
			return shares[ref], failure
		})
		fixture.Equal(t, "failure, looks and total", []any{err != nil, looks, counter.Total()}, []any{failure != nil, wantLooks, wantTotal})
	}
	expect(nil, 3, 3)
	expect(nil, 0, 3)

	shares[a] = Share{}
	counter.Changed(a)
	expect(nil, 1, 3)

	shares[b] = Share{}
	counter.Changed(b)
	expect(errors.New("unreadable"), 1, 3)
	expect(nil, 3, 2)
}
