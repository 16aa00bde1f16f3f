// Package ownsecret is the only way to the Secrets that hold keyferry's own keys. To every sync function such a
// Secret has no rules and no data but the service CA's certificates, no grant covers it, and no copy may take its name.
package ownsecret

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Secret is one of them, whether or not it exists.
type Secret struct {
	object.Ref
	caches *informers.Caches
}

// At returns the Secret of that name, which the parser of the caches must list as Owned.
func At(caches *informers.Caches, ref object.Ref) Secret {
	return Secret{Ref: ref, caches: caches}
}

// ErrForeign is a Secret whose data someone else has chosen, or could have.
var ErrForeign = errors.New("the key must not come from another object")

// Version is a Secret as the API server has it.
type Version struct {
	plan.Subject
	// Content has no Data if Err is set.
	object.Content
	Err             error
	ResourceVersion string

	meta        metav1.ObjectMeta
	isImmutable bool
}

// Read returns nil if the Secret does not exist, or is being deleted.
func (s Secret) Read(ctx context.Context) (*Version, error) {
	live, err := s.caches.Factory().Client.CoreV1().Secrets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, &content.ReadError{Ref: s.Ref, Err: err}
	case live.DeletionTimestamp != nil:
		return nil, nil
	}
	version := &Version{Subject: plan.AboutName(s.Ref), ResourceVersion: live.ResourceVersion, meta: live.ObjectMeta, isImmutable: live.Immutable != nil && *live.Immutable}
	version.UID, version.Type, version.Labels, version.Annotations = live.UID, live.Type, live.Labels, live.Annotations
	if rules := s.caches.Parser().Parse(object.Secret, &live.ObjectMeta); rules.IsCopy() || rules.Clone != nil || rules.AsksToBeFilled() {
		version.Err = ErrForeign
		return version, nil
	}
	version.Data = content.Raw{Bytes: live.Data}.Data()
	return version, nil
}

// Write replaces that very version. With nil it fails if the Secret exists, so two replicas make one key.
func (s Secret) Write(ctx context.Context, w writer.Writer, replaced *Version, content object.Content) error {
	if replaced != nil {
		return w.Put(ctx, s.Ref, replaced.meta, content, replaced.isImmutable)
	}
	content.Labels = map[string]string{"app.kubernetes.io/name": "keyferry"}
	return w.Create(ctx, s.Ref, content)
}
