// Package leader elects the one replica whose workers run.
package leader

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

// A standby looks at the Lease every 1 to 2.2 seconds. So it takes over at most
// 2.2 s after a release, and 16.4 s after the leader's last renewal.
const (
	leaseName      = "keyferry"
	leaseDuration  = 12 * time.Second
	renewDeadline  = 8 * time.Second
	retryPeriod    = time.Second
	releaseTimeout = 3 * time.Second
	// requestTimeout leaves time for a second try before the renew deadline.
	requestTimeout = 3 * time.Second
)

// Lead calls work whenever this process holds the Lease, until ctx ends. The
// context of work ends with the Lease; the process then stands by again, so an
// outage costs no restart. The Lease is released only after work has returned.
func Lead(ctx context.Context, leases coordinationv1.LeasesGetter, namespace, version string, work func(context.Context)) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text() + "_" + version},
	}
	for ctx.Err() == nil {
		if err := serveTerm(ctx, lock, work); err != nil {
			return err
		}
	}
	releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if err := release(releaseCtx, lock); err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "The Lease is left to expire")
	}
	return nil
}

// serveTerm campaigns, and works until the Lease is lost or ctx ends.
func serveTerm(ctx context.Context, lock resourcelock.Interface, work func(context.Context)) error {
	// The elector outlives ctx, to renew the Lease while the workers finish.
	electorCtx, stopElector := context.WithCancel(context.WithoutCancel(ctx))
	defer stopElector()
	elected, stopped := make(chan context.Context, 1), make(chan struct{})
	observer := &observingLock{Interface: lock, onLost: stopElector}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          observer,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() { close(stopped) },
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}
	go elector.Run(electorCtx)

	select {
	case <-ctx.Done():
	case term := <-elected:
		term, end := context.WithCancel(term)
		defer end()
		defer context.AfterFunc(ctx, end)()
		work(Under(term, &observer.term))
	}
	stopElector()
	<-stopped
	return nil
}

// observingLock ends a term as soon as another holder is seen in the Lease, or the last
// renewal is too old. The elector alone would go on until its renew deadline.
type observingLock struct {
	resourcelock.Interface
	held   bool
	term   Term
	onLost func()
}

func (l *observingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && l.held && record.HolderIdentity != l.Identity() {
		l.onLost()
	}
	return record, raw, err
}

func (l *observingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *observingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *observingLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if l.term.HasLapsed() {
		l.onLost()
		return ErrLapsed
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The other replicas count from when they see the write, which is no sooner than this.
	sentAt := time.Now()
	if err := send(ctx, record); err != nil {
		return err
	}
	l.held = true
	l.term.Extend(sentAt.Add(renewDeadline))
	return nil
}

// release frees the Lease if it is ours as just read. client-go's own release
// goes by what it remembers, and can blank a successor's Lease.
func release(ctx context.Context, lock resourcelock.Interface) error {
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return err
	}
	record.HolderIdentity, record.LeaseDurationSeconds = "", 1
	return lock.Update(ctx, *record)
}
