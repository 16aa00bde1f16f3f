package harness

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/match"
)

// Spoke is a second fake cluster, which takes from the first.
type Spoke struct {
	*Harness
	// OnHub is its client for the hub, so the actions of that are its requests there.
	OnHub *fake.Clientset
}

// NewSpoke returns a cluster with the mirror namespace "mirror" that is not started yet. The hub must have its Namespace, and gets its Lease if it has none.
func (h *Harness) NewSpoke(name, controllers string) *Spoke {
	h.T.Helper()
	s := &Spoke{Harness: newHarness(h.T), OnHub: fake.NewSimpleClientset()}
	h.T.Cleanup(s.Stop)
	s.OnHub.ReactionChain, s.OnHub.WatchReactionChain = slices.Clone(h.Client.(*fake.Clientset).ReactionChain), slices.Clone(h.Client.(*fake.Clientset).WatchReactionChain)
	connection := &config.HubConnection{Client: s.OnHub, Namespace: name}
	s.Config.Controllers, s.Config.SourceNamespaces, s.Config.HubKubeconfig, s.Config.MirrorNamespace = match.Items(controllers), match.List{}, "unused", "mirror"
	s.Config.Hub = &config.Hub{Version: "test", Connect: func() (*config.HubConnection, error) { return connection, nil }}
	s.Namespaces("mirror")
	_, err := h.Client.CoordinationV1().Leases(name).Create(h.T.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: fleet.LeaseName, Namespace: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		h.Must(err)
	}
	return s
}
