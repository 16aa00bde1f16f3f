package health

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

type served struct{ Resource }

func (served) IsAbsent() bool { return false }

func TestWatchResumesOnlyWhereItCanMissNothing(t *testing.T) {
	const cachedVersion = "100"
	for name, test := range map[string]struct {
		serverVersion string
		gap           time.Duration
		listsAgain    bool
	}{
		"the server has moved on":        {serverVersion: "101"},
		"the server is where it was":     {serverVersion: cachedVersion},
		"the server is behind the cache": {serverVersion: "99", listsAgain: true},
		"the gap was long":               {serverVersion: "101", gap: maxGap + time.Second, listsAgain: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &Watch{
					Resource: served{},
					List: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
						return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: test.serverVersion}}, nil
					},
					Watch: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
				}
				(&Cache{Name: "secrets"}).Add(w)
				open := func() error {
					stream, err := w.Open(t.Context(), metav1.ListOptions{ResourceVersion: cachedVersion})
					if err == nil {
						stream.Stop()
					}
					return err
				}
				if err := open(); err != nil {
					t.Fatal(err)
				}
				time.Sleep(test.gap)
				if err := open(); apierrors.IsResourceExpired(err) != test.listsAgain || err != nil && !test.listsAgain {
					t.Fatalf("resuming returned %v; an expired version, which makes the informer list again, was wanted: %t", err, test.listsAgain)
				}
			})
		})
	}
}
