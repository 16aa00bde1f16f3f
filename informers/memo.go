package informers

import (
	"context"
	"sync"
	"sync/atomic"
	"weak"
)

// MemoizeLoaded makes derive run once per version of an object, however many targets ask.
// The result goes when the object's data does, so it must not be much larger than that.
func MemoizeLoaded[T any](derive func(*Loaded) (T, error)) func(*Loaded) (T, error) {
	memoized := Memoize(func(o *Object) (T, error) { return derive(o.loaded()) })
	return func(o *Loaded) (T, error) { return memoized(o.Cached()) }
}

// Remember is Memoize for a small result, which outlasts the data. So each version of an object is loaded only once for it.
func Remember[T any](derive func(*Loaded) T) func(context.Context, Objects, *Object) (T, error) {
	slotOf := Memoize(func(*Object) (*atomic.Pointer[T], error) { return &atomic.Pointer[T]{}, nil })
	return func(ctx context.Context, objects Objects, cached *Object) (result T, err error) {
		slot, _ := slotOf(cached)
		if known := slot.Load(); known != nil {
			return *known, nil
		}
		o, err := objects.Load(ctx, cached)
		if err != nil {
			return result, err
		}
		slot.Store(new(derive(o)))
		return *slot.Load(), nil
	}
}

// MemoizeBriefly is Memoize for a result that is kept only Briefly.
func MemoizeBriefly[T any](derive func(*Loaded) (T, error)) func(*Loaded) (T, error) {
	memoized := MemoizeLoaded(func(o *Loaded) (func() (T, error), error) {
		return Briefly(func() (T, error) { return derive(o) }), nil
	})
	return func(o *Loaded) (T, error) {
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
