package factory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	discoveryPeriod = 5 * time.Second
	// permissionPeriod is longer, because each refusal is an entry in the audit log.
	permissionPeriod = time.Minute

	// An API server that is starting can answer that it lacks an API which it has. So that
	// answer must last for absenceBeforeEmptying before it empties a cache, and ConfirmingAbsence asks again after confirmationPause.
	absenceBeforeEmptying = time.Minute
	confirmationPause     = 2 * time.Second
)

// availability says how to find out whether an optional resource is there.
type availability struct {
	available func(ctx context.Context, namespace string) (bool, error)
	period    time.Duration
	// patience is how long the resource must be unavailable before the cached objects are dropped.
	patience time.Duration
	// confirms makes every list ask twice before it finds the resource unavailable.
	confirms bool
}

// optionalAPI is one watch's view of a resource that may become available or
// unavailable at any time. While it is unavailable, its cache is synced and empty.
type optionalAPI struct {
	availability
	namespace string
	// missingSince is used only by the informer's own goroutine.
	missingSince time.Time
	// absent is what the last list found.
	absent atomic.Bool
}

// OptionalResource describes a resource that the server may not have, and reads it through the dynamic client.
func (f *Factory) OptionalResource(name schema.GroupVersionResource) Resource[*unstructured.Unstructured] {
	// Discovery needs no rights on the resource.
	served := func(ctx context.Context) (bool, error) {
		list, err := f.Client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, name.GroupVersion().String())
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name.Resource }), nil
	}
	if f.Namespaced != nil {
		served = sharingAnswers(served)
	}
	r := NewResource(name.Resource, &unstructured.Unstructured{}, f.Dynamic.Resource(name).Namespace, PageSize)
	r.optional = &availability{
		available: func(ctx context.Context, _ string) (bool, error) { return served(ctx) },
		period:    discoveryPeriod, patience: absenceBeforeEmptying,
	}
	return r
}

// sharingAnswers lets the watches of all namespaces, which ask at about the same time, share one request.
func sharingAnswers(ask func(context.Context) (bool, error)) func(context.Context) (bool, error) {
	var mu sync.Mutex
	var answer bool
	var answeredAt time.Time
	return func(ctx context.Context) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(answeredAt) < confirmationPause/2 {
			return answer, nil
		}
		available, err := ask(ctx)
		if err == nil {
			answer, answeredAt = available, time.Now()
		}
		return available, err
	}
}

// ConfirmingAbsence is for an optional resource whose absence makes keyferry delete something.
// Where the server does not have it, the start takes confirmationPause longer.
func (r Resource[Raw]) ConfirmingAbsence() Resource[Raw] {
	r.optional.confirms = true
	return r
}

// IfPermitted makes a resource optional for a caller that can do without the right to list it.
// It is required all the same if another caller asks for it without this.
func (r Resource[Raw]) IfPermitted() Resource[Raw] {
	served := r.optional
	permitted := func(ctx context.Context, namespace string) (bool, error) {
		if served != nil {
			if isServed, err := served.available(ctx, namespace); !isServed {
				return false, err
			}
		}
		list, _ := r.connect(namespace)
		_, err := list(ctx, metav1.ListOptions{Limit: 1})
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		return err == nil, err
	}
	r.optional = &availability{available: permitted, period: permissionPeriod}
	if served != nil {
		r.optional.patience = served.patience
	}
	return r
}

var errAbsenceUnconfirmed = errors.New("the API server says that it no longer has the resource, and keyferry waits for that to be confirmed")

// discover reports whether the resource is available. A nil optionalAPI always is.
func (a *optionalAPI) discover(ctx context.Context, hasCachedObjects bool) (bool, error) {
	if a == nil {
		return true, nil
	}
	available, err := a.ask(ctx)
	if err != nil || available {
		a.missingSince = time.Time{}
	} else if a.missingSince.IsZero() {
		a.missingSince = time.Now()
	}
	switch {
	case err != nil:
		return false, err
	case !available && hasCachedObjects && time.Since(a.missingSince) < a.patience:
		return false, errAbsenceUnconfirmed
	}
	a.absent.Store(!available)
	return available, nil
}

func (a *optionalAPI) ask(ctx context.Context) (bool, error) {
	available, err := a.available(ctx, a.namespace)
	if available || err != nil || !a.confirms {
		return available, err
	}
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(confirmationPause):
		return a.available(ctx, a.namespace)
	}
}

// IsAbsent is what the last list found.
func (a *optionalAPI) IsAbsent() bool {
	return a != nil && a.absent.Load()
}

// AwaitAppearance returns a watch that is silent until the resource is available.
// Then it expires, which makes the informer list again.
func (a *optionalAPI) AwaitAppearance(ctx context.Context) watch.Interface {
	events := make(chan watch.Event, 1)
	go func() {
		_ = wait.PollUntilContextCancel(ctx, a.period, false, func(ctx context.Context) (bool, error) {
			available, _ := a.available(ctx, a.namespace) // The probes report an outage.
			return available, nil
		})
		events <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("the API has appeared").ErrStatus}
	}()
	return watch.NewProxyWatcher(events)
}
