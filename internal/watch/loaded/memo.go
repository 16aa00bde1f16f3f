package loaded

import (
	"context"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/keyferry/keyferry/informers"
)

// Memoize makes derive run once per version of an object, however many targets ask.
// The result goes when the object's data does, so it must not be much larger than that.
func Memoize[T any](derive func(*Object) (T, error)) func(*Object) (T, error) {
	memoized := informers.Memoize(func(o *informers.Object) (T, error) { return derive((*Object)(o)) })
	return func(o *Object) (T, error) { return memoized(o.Cached()) }
}

// Remember is Memoize for a small result, which outlasts the data. So each version of an object is loaded only once for it.
func Remember[T any](derive func(*Object) T) func(context.Context, informers.Objects, *informers.Object) (T, error) {
	slotOf := informers.Memoize(func(*informers.Object) (*atomic.Pointer[T], error) { return &atomic.Pointer[T]{}, nil })
	return func(ctx context.Context, objects informers.Objects, cached *informers.Object) (result T, err error) {
		slot, _ := slotOf(cached)
		if known := slot.Load(); known != nil {
			return *known, nil
		}
		o, err := Of(ctx, objects, cached)
		if err != nil {
			return result, err
		}
		slot.Store(new(derive(o)))
		return *slot.Load(), nil
	}
}

// MemoizeBriefly is Memoize for a result that is kept only Briefly.
func MemoizeBriefly[T any](derive func(*Object) (T, error)) func(*Object) (T, error) {
	memoized := Memoize(func(o *Object) (func() (T, error), error) {
		return Briefly(func() (T, error) { return derive(o) }), nil
	})
	return func(o *Object) (T, error) {
		result, _ := memoized(o)
		return result()
	}
}

// Briefly keeps a result only until the next garbage collection. It is for parsed
// certificates, which take several times the memory that was budgeted for their text.
func Briefly[T any](derive func() (T, error)) func() (T, error) {
	type result struct {
		value T
		err   error
	}
	var mu sync.Mutex
	var last weak.Pointer[result]
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		r := last.Value()
		if r == nil {
			r = &result{}
			r.value, r.err = derive()
			last = weak.Make(r)
		}
		return r.value, r.err
	}
}
