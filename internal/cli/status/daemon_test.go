package status

import (
	"errors"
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

func TestDaemonRunsOnlyOnEvidence(t *testing.T) {
	elects := func(ready int32) Installation {
		return Installation{Deployment: &Deployment{Replicas: 2, ReadyReplicas: ready, ElectsLeader: true, Image: "image:v0"}}
	}
	for name, test := range map[string]struct {
		installed Installation
		// holder is that of the Lease, which was renewed age ago. With isRenewed, each read finds it changed.
		holder               string
		age                  time.Duration
		isRenewed, isRefused bool
		want                 DaemonState
		says                 string
	}{
		"a leader":                  {installed: elects(2), holder: "pod_x_v1", want: Running, says: "2 of 2 replicas are ready, and pod leads with v1"},
		"another version":           {installed: elects(2), holder: "pod_x_v0", want: Running, says: "leads with v0; this command is v1"},
		"a release without any":     {installed: elects(2), holder: "pod_x", want: Running, says: "an earlier version; this command is v1"},
		"a leader that died":        {installed: elects(0), holder: "pod_x_v1", age: time.Minute, want: Stopped, says: "0 of 2"},
		"a clock that is off":       {installed: elects(2), holder: "pod_x_v1", age: time.Hour, isRenewed: true, want: Running},
		"a clock that is behind":    {installed: elects(2), holder: "pod_x_v1", age: -time.Hour, want: Stopped},
		"a Lease that was released": {installed: elects(2), want: Stopped, says: "none holds the Lease"},
		"no right to the Lease":     {installed: elects(1), isRefused: true, want: Running, says: "1 of 2 replicas are ready, with the image image:v0"},
		"no election":               {installed: Installation{Deployment: &Deployment{Replicas: 1, ReadyReplicas: 1}}, want: Running},
		"not installed":             {want: Stopped, says: "there is no Deployment"},
		"no right to either":        {installed: Installation{IsHidden: true}, isRefused: true, want: Hidden, says: "not checked"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, lease := fake.NewSimpleClientset(), &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &test.holder, RenewTime: &metav1.MicroTime{Time: time.Now().Add(-test.age)}}}
				client.PrependReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
					if test.isRefused {
						return true, nil, errors.New("forbidden")
					}
					if test.isRenewed {
						lease.ResourceVersion += "1"
					}
					return true, lease.DeepCopy(), nil
				})
				d := FindDaemon(t.Context(), client, test.installed, "v1")
				fixture.Equal(t, "state with "+d.Message, d.State, test.want)
				fixture.Contains(t, d.Message, test.says)
				fixture.Equal(t, "whether an empty report is settled", (&Report{Daemon: d}).Settled(), test.want != Stopped)
			})
		})
	}
}
