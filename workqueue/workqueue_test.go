package workqueue

import (
	"context"
	"errors"
	"strings"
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

func TestCausesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[string, lane]("", nil)
		for _, key := range strings.Fields("a1 a2 a3 a4 a1 b1 b2 c1") {
			queue.Add(key, lane(key[0]))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var order []string
		queue.Run(ctx, 1, func(_ context.Context, key string) error {
			order = append(order, key)
			return nil
		})
		fixture.Equal(t, "order", order, strings.Fields("a1 b1 c1 a2 b2 a3 a4"))
	})
}

func TestRunJoinsItsWorkersAndLeavesTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[int, lane]("", nil)
		for key := range 10 {
			queue.Add(key, 0)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var finished atomic.Int32
		queue.Run(ctx, 2, func(context.Context, int) error {
			time.Sleep(time.Minute)
			finished.Add(1)
			return nil
		})
		fixture.Equal(t, "keys finished", finished.Load(), 2)
	})
}

// candidate runs Lead until stop is called. Its work takes a second to wind down.
type candidate struct {
	working atomic.Bool
	stop    func()
}

func campaign(t *testing.T, client *fake.Clientset) *candidate {
	ctx, cancel := context.WithCancel(t.Context())
	c, done := &candidate{}, make(chan error)
	go func() {
		done <- Lead(ctx, client.CoordinationV1(), "ns", func(ctx context.Context) {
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

// lane belongs to the same tenant as every other.
type lane byte

func (lane) Tenant() string { return "" }
