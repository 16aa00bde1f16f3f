package status

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// DaemonState says whether anything will carry the plans out.
type DaemonState string

// The states.
const (
	Running DaemonState = "running"
	Stopped DaemonState = "stopped"
	// Hidden is for a caller who may read neither the Deployment nor the Lease.
	Hidden DaemonState = "unknown"
)

// Daemon is what the cluster shows of the daemon. docs/commands.md describes its JSON.
type Daemon struct {
	State DaemonState `json:"state"`
	// Deployment is nil if none was found.
	Deployment *Deployment `json:"deployment,omitempty"`
	Leader     string      `json:"leader,omitempty"`
	Version    string      `json:"version,omitempty"`
	Message    string      `json:"message"`
}

// Deployment is the daemon's.
type Deployment struct {
	Replicas      int32  `json:"replicas"`
	ReadyReplicas int32  `json:"readyReplicas"`
	Image         string `json:"image"`
	ElectsLeader  bool   `json:"-"`
}

// Installation is what a command has found out about the daemon while it looked for the flags.
type Installation struct {
	Deployment *Deployment
	// IsHidden says that there may be a Deployment which the command could not read or choose.
	IsHidden       bool
	LeaseNamespace string
}

// FindDaemon takes a Lease that is being renewed as the evidence of a daemon. Ready replicas count only where there is no Lease to go by.
func FindDaemon(ctx context.Context, client kubernetes.Interface, installed Installation, ownVersion string) *Daemon {
	holder, unread := leader.FindHolder(ctx, client.CoordinationV1().Leases(installed.LeaseNamespace))
	d := &Daemon{State: Stopped, Deployment: installed.Deployment}
	deployment, replicas := installed.Deployment, "its Deployment was not found"
	if deployment != nil {
		replicas = fmt.Sprintf("%d of %d replicas are ready", deployment.ReadyReplicas, deployment.Replicas)
	}
	switch {
	case holder != nil:
		d.State, d.Leader, d.Version = Running, holder.Host, holder.Version
		d.Message = fmt.Sprintf("%s, and %s leads with %s", replicas, d.Leader, cmp.Or(d.Version, "an earlier version"))
		if d.Version != ownVersion {
			d.Message += fmt.Sprintf("; this command is %s, and shows what that version would do", ownVersion)
		}
	case deployment == nil && installed.IsHidden:
		d.State, d.Message = Hidden, "it was not checked whether one runs, since neither its Deployment nor a Lease in use can be read"
	case deployment == nil:
		d.Message = fmt.Sprintf("none is running: there is no Deployment, and no Lease in %s; a daemon outside the cluster shows only with --leader-elect", installed.LeaseNamespace)
	case deployment.ReadyReplicas == 0:
		d.Message = "none is running: " + replicas
	case deployment.ElectsLeader && unread == nil:
		d.Message = fmt.Sprintf("none is working: %s, but none holds the Lease in %s; see their logs", replicas, installed.LeaseNamespace)
	default:
		d.State, d.Message = Running, fmt.Sprintf("%s, with the image %s; no Lease tells its leader or version", replicas, deployment.Image)
	}
	d.Message = plan.Printable(d.Message)
	return d
}
