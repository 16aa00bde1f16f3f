package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// swapTimeout is less than the 30 seconds that a pod has to terminate.
const swapTimeout = 25 * time.Second

var createBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}

// Replace deletes and creates an object that cannot be updated. It deletes only
// once a dry run has shown that nothing but the old object is in the way.
func (w Writer) Replace(ctx context.Context, current *informers.Loaded, content object.Content) error {
	successor, err := w.rehearse(ctx, current, content)
	if err != nil {
		return err
	}
	// After the delete, only this call knows the labels that users gave the object. So a shutdown does not stop it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), swapTimeout)
	defer cancel()
	if err := w.Delete(ctx, current); err != nil {
		return err
	}
	// Nor does a lost Lease. A create cannot undo what the next leader has done.
	ctx = leader.Under(ctx, nil)
	isTemporary := func(err error) bool {
		return ctx.Err() == nil && !errors.Is(err, object.ErrRefused) && !errors.Is(err, object.ErrOutdated)
	}
	return retry.OnError(createBackoff, isTemporary, func() error { return w.done(metrics.Create, successor.create(ctx)) })
}

// rehearse returns the object to create, once the API server has accepted it in a dry run. It is immutable if the old object is,
// since nothing else would tell restarts and verify that the nodes still serve the old data.
func (w Writer) rehearse(ctx context.Context, current *informers.Loaded, content object.Content) (draft, error) {
	dryRun := func(owners []metav1.OwnerReference) (draft, error) {
		successor := w.draft(current.Ref(), metav1.ObjectMeta{OwnerReferences: owners}, content, current.Immutable)
		return successor, successor.create(ctx, metav1.DryRunAll)
	}
	successor, err := dryRun(current.OwnerReferences)
	// OwnerReferencesPermissionEnforcement lets only those who may edit the owner's finalizers set this field.
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "blockOwnerDeletion") {
		successor, err = dryRun(withoutBlocking(current.OwnerReferences))
	}
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return successor, nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return nil, fmt.Errorf("%w; the quota must have room for the new copy before the old one is deleted, so raise it, or delete the copy yourself", Classify(err))
	}
	return nil, Classify(err)
}

func withoutBlocking(owners []metav1.OwnerReference) []metav1.OwnerReference {
	owners = slices.Clone(owners)
	for i := range owners {
		owners[i].BlockOwnerDeletion = nil
	}
	return owners
}
