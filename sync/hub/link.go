package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
)

// link is one connection to the hub, with its watches. Only the leader has one, so a standby costs the hub nothing.
type link struct {
	*config.HubConnection
	factory *factory.Factory
	cache   informers.Cache[*hubCopy]
	stop    context.CancelFunc
}

// hubCopy is a Secret or ConfigMap in the cluster's namespace on the hub.
type hubCopy struct {
	factory.Identity
	// content is zero unless the hub has marked the object for the cluster.
	content object.Content
}

func (c *hubCopy) isForwarded() bool {
	return c != nil && !c.Deleting() && annotations.ForwardOf(c.content) != ""
}

func newLink(term context.Context, connection *config.HubConnection, changed func()) *link {
	ctx, stop := context.WithCancel(term)
	f, core := factory.NewFactory(connection.Client, nil, nil), connection.Client.CoreV1()
	secrets := factory.NewResource("secrets", &corev1.Secret{}, func(string) typedcorev1.SecretInterface { return core.Secrets(connection.Namespace) }, factory.PayloadPageSize)
	configMaps := factory.NewResource("configmaps", &corev1.ConfigMap{}, func(string) typedcorev1.ConfigMapInterface { return core.ConfigMaps(connection.Namespace) }, factory.PayloadPageSize)
	l := &link{HubConnection: connection, factory: f, stop: stop, cache: informers.Cache[*hubCopy]{
		object.Secret: factory.Inform(f, secrets, slimSecret), object.ConfigMap: factory.Inform(f, configMaps, slimConfigMap),
	}}
	factory.Observe(l.cache, func(factory.Change[*hubCopy]) { changed() })
	f.Start(ctx)
	return l
}

func slimSecret(raw *corev1.Secret) *hubCopy {
	return newHubCopy(object.Secret, raw, object.Content{Type: cmp.Or(raw.Type, corev1.SecretTypeOpaque), Data: content.Raw{Bytes: raw.Data}.Data()})
}

func slimConfigMap(raw *corev1.ConfigMap) *hubCopy {
	return newHubCopy(object.ConfigMap, raw, object.Content{Data: content.Raw{Kind: object.ConfigMap, Text: raw.Data, Bytes: raw.BinaryData}.Data()})
}

func newHubCopy(kind object.Kind, raw metav1.Object, content object.Content) *hubCopy {
	c := &hubCopy{Identity: factory.Identify(corev1.SchemeGroupVersion, kind, raw)}
	if content.Labels, content.Annotations = raw.GetLabels(), raw.GetAnnotations(); annotations.ForwardOf(content) != "" {
		c.content = content
	}
	return c
}

// hubTimeout keeps a hub that does not answer from holding the job until its plan times out.
const hubTimeout = 20 * time.Second

// read returns the Lease as it is now, and the copies as the watches have them.
func (l *link) read(ctx context.Context) (*coordinationv1.Lease, map[fleet.Name]*hubCopy, error) {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	lease, err := l.Client.CoordinationV1().Leases(l.Namespace).Get(ctx, fleet.LeaseName, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot get the Lease %s/%s: %s", l.Namespace, fleet.LeaseName, describe(err))
	}
	if err := l.factory.WaitForSync(ctx); err != nil {
		return nil, nil, fmt.Errorf("cannot list the copies in namespace %s: %s", l.Namespace, describe(err))
	}
	copies := map[fleet.Name]*hubCopy{}
	for _, c := range l.cache.List() {
		if c.isForwarded() {
			copies[fleet.NameOf(c.Ref())] = c
		}
	}
	return lease, copies, nil
}

// describe gives only the code of an answer, whose text whoever runs the hub could choose.
func describe(err error) string {
	if answer, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer {
		return fmt.Sprintf("the hub answers %d %s", answer.Status().Code, http.StatusText(int(answer.Status().Code)))
	}
	if failure, isFailure := errors.AsType[*url.Error](err); isFailure {
		// Without the URL and the local port, the text stays the same from one try to the next.
		err = failure.Err
		if onSocket, isOnSocket := errors.AsType[*net.OpError](err); isOnSocket {
			err = onSocket.Err
		}
	}
	return err.Error()
}

// confirm fails unless the hub has that very copy now. With nil, it must have none of that name for the cluster.
func (l *link) confirm(ctx context.Context, name fleet.Name, cached *hubCopy) error {
	var live *hubCopy
	var err error
	if ref, core := name.In(l.Namespace), l.Client.CoreV1(); ref.Kind == object.Secret {
		var raw *corev1.Secret
		if raw, err = core.Secrets(l.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			live = slimSecret(raw)
		}
	} else {
		var raw *corev1.ConfigMap
		if raw, err = core.ConfigMaps(l.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			live = slimConfigMap(raw)
		}
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("cannot get the copy on the hub: %s", describe(err))
	// An etcd that was restored gives out its revisions a second time, so the content is compared.
	case live.isForwarded() != (cached != nil), cached != nil && !live.content.Equal(cached.content):
		return fmt.Errorf("%w: the copy on the hub has changed", object.ErrOutdated)
	}
	return nil
}
