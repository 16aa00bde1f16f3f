package leader

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// Holder is the replica that leads.
type Holder struct {
	Host string
	// Version is empty for a release that does not put it into the Lease.
	Version string
}

// FindHolder returns nil if no replica is renewing the Lease.
func FindHolder(ctx context.Context, leases typedcoordinationv1.LeaseInterface) (*Holder, error) {
	lease, err := readHeld(ctx, leases)
	if lease == nil {
		return nil, err
	}
	if age := time.Since(lease.Spec.RenewTime.Time); age.Abs() > leaseDuration {
		// The caller's clock may differ from the leader's, so see whether the Lease still changes.
		time.Sleep(2 * retryPeriod)
		first := lease
		if lease, err = readHeld(ctx, leases); lease == nil || lease.ResourceVersion == first.ResourceVersion {
			return nil, err
		}
	}
	host, rest, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	_, version, _ := strings.Cut(rest, "_")
	return &Holder{Host: host, Version: version}, nil
}

// readHeld returns nil for a Lease that does not exist or was released.
func readHeld(ctx context.Context, leases typedcoordinationv1.LeaseInterface) (*coordinationv1.Lease, error) {
	lease, err := leases.Get(ctx, leaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" || lease.Spec.RenewTime == nil:
		return nil, nil
	}
	return lease, nil
}
