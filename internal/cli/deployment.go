package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
)

const (
	deploymentLabel = "app.kubernetes.io/name=keyferry"
	// usualNamespace is where the manifests install the daemon.
	usualNamespace = "keyferry-system"
)

// foundDaemon is the daemon's Deployment, as far as a command can tell.
type foundDaemon struct {
	*options
	namespace, name string
	// doubt says why anyone could have made that Deployment. It is nil if only the operator could.
	doubt error
}

var errNoDeployment = errors.New("no Deployment has the label " + deploymentLabel)

// choosePolicy takes the policy from the arguments of the daemon where it should, and returns a sentence that says so.
func (o *options) choosePolicy(ctx context.Context, client kubernetes.Interface, ownNamespace string) (note string, err error) {
	isGiven := o.hasPolicyFlag()
	daemon, err := o.findDaemon(ctx, client, ownNamespace)
	switch doubt := cmp.Or(err, daemon.doubt); {
	case doubt != nil && isGiven && o.canWrite:
		return "", nil
	case doubt != nil && o.yes:
		return "", fmt.Errorf("nothing was changed, since the daemon's flags are not certain: %w; "+
			"name the daemon's namespace with --leader-election-namespace, or pass all its policy flags", doubt)
	case errors.Is(err, errNoDeployment):
		return "", nil
	case err != nil:
		return o.describeGuess(isGiven, err), nil
	}

	// A flag that was forgotten must not fall back to its default.
	o.policyFlags.VisitAll(func(given *pflag.Flag) {
		if given.Changed {
			utilruntime.Must(daemon.policyFlags.Set(given.Name, given.Value.String())) // It has been parsed before.
		}
	})
	o.config = daemon.config
	o.leaseNamespace = cmp.Or(o.leaseNamespace, daemon.leaseNamespace, daemon.namespace)
	note = fmt.Sprintf("Using the flags of Deployment %s/%s.", daemon.namespace, daemon.name)
	if isGiven {
		note += " Those that you gave override them."
	}
	o.leavesKongOut = daemon.kong.adminURL != "" && o.kong.adminURL == ""
	if o.leavesKongOut {
		note += " Kong is left out; to include it, pass --kong-admin-url and --kong-tag."
	}
	if o.config.HubKubeconfig != "" {
		note += " For the link to the hub, see the Events of the mirror namespace, or run keyferry cluster list on the hub."
	}
	return note, o.validate()
}

// describeGuess is for a command that cannot read the daemon's flags.
func (o *options) describeGuess(isGiven bool, cause error) string {
	switch {
	case o.policyFlags.Changed("source-namespaces"):
		return ""
	case isGiven:
		return fmt.Sprintf("Using the default for each flag that you did not give, because %v. Without --source-namespaces, pushes show as refused.", cause)
	}
	return fmt.Sprintf("Using the default flags, because %v. Without --source-namespaces, pushes show as refused.", cause)
}

func (o *options) findDaemon(ctx context.Context, client kubernetes.Interface, ownNamespace string) (daemon foundDaemon, err error) {
	labelled := metav1.ListOptions{LabelSelector: deploymentLabel}
	list, err := client.AppsV1().Deployments(o.leaseNamespace).List(ctx, labelled)
	if apierrors.IsForbidden(err) && o.leaseNamespace == "" {
		daemon.doubt = errors.New("you may not list the Deployments of other namespaces")
		list, err = client.AppsV1().Deployments(ownNamespace).List(ctx, labelled)
	}
	if err != nil {
		return daemon, fmt.Errorf("the daemon's Deployment cannot be read: %w", err)
	}

	deployments := list.Items
	several := fmt.Errorf("%d Deployments have the label %s", len(deployments), deploymentLabel)
	if len(deployments) > 1 && o.leaseNamespace == "" {
		daemon.doubt = several
		deployments = slices.DeleteFunc(deployments, func(d appsv1.Deployment) bool { return d.Namespace != usualNamespace })
	}
	switch {
	case len(list.Items) == 0:
		return daemon, errNoDeployment
	case len(deployments) != 1:
		return daemon, several
	}
	daemon.namespace, daemon.name = deployments[0].Namespace, deployments[0].Name
	if daemon.namespace != cmp.Or(o.leaseNamespace, usualNamespace) {
		daemon.doubt = fmt.Errorf("any tenant can label a Deployment, and %s/%s is not in %s", daemon.namespace, daemon.name, usualNamespace)
	}
	daemon.options, err = parseDaemonArgs(daemonArgs(deployments[0].Spec.Template.Spec.Containers))
	if err != nil {
		return daemon, fmt.Errorf("the arguments of Deployment %s/%s cannot be read: %.200q", daemon.namespace, daemon.name, err.Error())
	}
	return daemon, nil
}

// daemonArgs returns the arguments of the container named keyferry, or else of the first. The API server requires one.
func daemonArgs(containers []corev1.Container) []string {
	container := containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "keyferry" }))]
	if len(container.Command) == 0 {
		return container.Args
	}
	return slices.Concat(container.Command[1:], container.Args)
}

// parseDaemonArgs reads the flags, and runs nothing.
func parseDaemonArgs(args []string) (*options, error) {
	daemon := &options{Process: Process{Args: []string{"keyferry"}}}
	root := newRootCommand(daemon)
	if err := root.ParseFlags(normalize(args, root)); err != nil {
		return nil, err
	}
	return daemon, daemon.validate()
}
