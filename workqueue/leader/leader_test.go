package leader

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// candidate runs Lead until stop is called. Its work takes a second to wind down.
type candidate struct {
	working atomic.Bool
	stop    func()
}

func campaign(t *testing.T, client *fake.Clientset) *candidate {
	ctx, cancel := context.WithCancel(t.Context())
	c, done := &candidate{}, make(chan error)
	go func() {
		done <- Lead(ctx, client.CoordinationV1(), "ns", "v1", func(ctx context.Context) {
			c.working.Store(true)
			<-ctx.Done()
			time.Sleep(time.Second)
			c.working.Store(false)
		})
	}()
	c.stop = func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	time.Sleep(time.Minute)
	return c
}

func TestLeaseIsReleasedAfterTheWorkersHaveStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		var leader *candidate
		var workingAtRelease []bool
		// Once Lead has returned the order can no longer be seen, so look as the Lease is written.
		client.PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			lease := action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease)
			if *lease.Spec.HolderIdentity == "" {
				workingAtRelease = append(workingAtRelease, leader.working.Load())
			}
			return false, nil, nil
		})
		leader = campaign(t, client)
		standby := campaign(t, client)
		defer standby.stop()
		fixture.Equal(t, "who works", []bool{leader.working.Load(), standby.working.Load()}, []bool{true, false})

		leader.stop()
		fixture.Equal(t, "whether the leader was working at each release", workingAtRelease, []bool{false})
		time.Sleep(2300 * time.Millisecond)
		fixture.Equal(t, "whether the standby works", standby.working.Load(), true)
	})
}

func TestLeaderStopsWithoutItsLeaseAndReturnsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		var refusing atomic.Bool
		client.PrependReactor("update", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return refusing.Load(), nil, errors.New("conflict")
		})
		leader := campaign(t, client)
		defer leader.stop()

		time.Sleep(retryPeriod / 2)
		lease, err := client.CoordinationV1().Leases("ns").Get(t.Context(), leaseName, metav1.GetOptions{})
		fixture.Equal(t, "error", err, nil)
		lease.Spec.HolderIdentity = new("usurper")
		refusing.Store(true)
		fixture.Equal(t, "error", client.Tracker().Update(client.Actions()[0].GetResource(), lease, "ns"), nil)
		time.Sleep(retryPeriod + time.Second)
		fixture.Equal(t, "whether it works under a usurper", leader.working.Load(), false)

		refusing.Store(false)
		time.Sleep(20 * time.Second)
		fixture.Equal(t, "whether it works once that Lease has expired", leader.working.Load(), true)
	})
}
