// Package config is the flags that decide what keyferry does. The command line fills in one Config, and the sync functions and the commands all read it.
package config

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Config has a field for each of those flags, which docs/flags.md describes. Nothing changes it once the informers run.
type Config struct {
	// Controllers names queues, and may hold "*".
	Controllers []string
	// Namespaces is empty for the whole cluster.
	Namespaces []string
	Dialects   annotations.Dialects
	// OwnNamespace is the daemon's, which holds the Lease and the restart key.
	OwnNamespace string

	// SourceNamespaces may push to any namespace. One that it excludes may push to none, and any other only where accept-from invites it.
	SourceNamespaces    match.List
	ProtectedNamespaces match.List
	// DeletionDelay is how long an unwanted copy, entity in Kong or entry of a ServiceAccount waits before it goes.
	DeletionDelay time.Duration
	// MaxDeletes is how many namespaces may have unwanted copies of a source, and how many entities in Kong may be unwanted, before they are all held. Zero is no limit.
	MaxDeletes int

	// ServiceCA is the Secret that inject-ca links to, and that signs the certificates of Services.
	ServiceCA           object.Ref
	CreateCA            bool
	CALifetime          time.Duration
	ServingCertLifetime time.Duration
	ShortNames          bool
	ClusterDomain       string

	// Kong is nil without --kong-admin-url.
	Kong *Kong
	// KongNamespaces is the zero List without its flag.
	KongNamespaces match.List
	IngressClass   string

	// PullSecrets are added to the ServiceAccounts that AttachTo matches.
	PullSecrets []object.Ref
	AttachTo    match.List

	// HubKubeconfig is empty unless the daemon is a spoke. Hub is set only in the daemon itself, since the file is in its pod.
	HubKubeconfig   string
	Hub             *Hub
	MirrorNamespace string

	RestartDelay time.Duration
	// MaxRestarts is how many namespaces may roll for one source at a time. Zero is no limit.
	MaxRestarts int
}

// Kong says how to reach Kong's Admin API.
type Kong struct {
	AdminURL       *url.URL
	Tag, TokenFile string
	Transport      http.RoundTripper
}

// Hub is what the queue hub needs from outside.
type Hub struct {
	// Version is the daemon's own.
	Version string
	// Connect returns the same connection for as long as the kubeconfig stays the same.
	Connect func() (*HubConnection, error)
	// CheckPods is keyferry verify for a mirror.
	CheckPods func(ctx context.Context, mirror object.Ref) (fleet.Pods, error)
}

// HubConnection leads to the cluster's namespace on the hub.
type HubConnection struct {
	Client    kubernetes.Interface
	Namespace string
}

// AdmitMirrors adds the mirror namespace of a spoke to those that may push, since the operator has named it. An exclusion in the flag still wins.
func (c *Config) AdmitMirrors() {
	if c.HubKubeconfig != "" && !c.SourceNamespaces.Includes(c.MirrorNamespace) {
		c.SourceNamespaces, _ = match.Namespaces.Globs(c.SourceNamespaces.String() + "," + c.MirrorNamespace) // Both are valid.
	}
}

// RestartKey names the Secret with the key that signs the marks on workloads.
func (c *Config) RestartKey() object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: c.OwnNamespace, Name: "keyferry-restart-key"}
}

// RestartPatience is how long further changes can put a restart off, and how long a rollout may take without a Warning.
func (c *Config) RestartPatience() time.Duration {
	return 6 * c.RestartDelay
}

// MayFeedKong reports whether the Ingresses, Gateways and Services of a namespace get their certificates into Kong.
func (c *Config) MayFeedKong(namespace string) bool {
	return !c.KongNamespaces.HasInclusions() || c.KongNamespaces.Matches(namespace)
}

// MayConfigureKong is MayFeedKong for what concerns the whole gateway: CA certificates and kong-snis.
func (c *Config) MayConfigureKong(namespace string) bool {
	if c.KongNamespaces.HasInclusions() {
		return c.KongNamespaces.Matches(namespace)
	}
	return c.SourceNamespaces.Matches(namespace)
}
