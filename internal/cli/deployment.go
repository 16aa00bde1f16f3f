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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/cli/status"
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
	deployment      status.Deployment
	// doubt says why anyone could have made that Deployment. It is nil if only the operator could.
	doubt error
}

var errNoDeployment = errors.New("no Deployment has the label " + deploymentLabel)

// choosePolicy takes the policy from the arguments of the daemon where it should, and returns a sentence that says which flags are used.
// It sets o.installed and o.view.
func (o *options) choosePolicy(ctx context.Context, client kubernetes.Interface, ownNamespace string) (note string, err error) {
	given := o.givenPolicyFlags()
	daemon, err := o.findDaemon(ctx, client, ownNamespace)
	o.installed = status.Installation{IsHidden: err != nil && (daemon.doubt != nil || !errors.Is(err, errNoDeployment)), LeaseNamespace: cmp.Or(o.leaseNamespace, usualNamespace)}
	switch doubt := cmp.Or(err, daemon.doubt); {
	case doubt != nil && o.yes && given == "":
		return "", fmt.Errorf("nothing was changed, since the daemon's flags are not certain: %w; "+
			"name the daemon's namespace with --leader-election-namespace, or pass all its policy flags", doubt)
	case err != nil, doubt != nil && given != "" && o.canWrite:
		return o.guessPolicy(given, doubt), nil //nolint:nilerr // The note tells of the error.
	}
	daemonsNamespaces := sets.New(daemon.config.Namespaces...)
	// A flag that was forgotten must not fall back to its default.
	o.policyFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			utilruntime.Must(daemon.policyFlags.Set(flag.Name, flag.Value.String())) // It has been parsed before.
		}
	})
	o.config = daemon.config
	o.leaseNamespace = cmp.Or(o.leaseNamespace, daemon.leaseNamespace, daemon.namespace)
	o.installed.Deployment, o.installed.LeaseNamespace = &daemon.deployment, o.leaseNamespace
	if own := sets.New(o.config.Namespaces...); len(own) > 0 && (len(daemonsNamespaces) == 0 || !own.IsSuperset(daemonsNamespaces)) {
		o.view.Namespaces = own
	}
	note = fmt.Sprintf("Using the flags of Deployment %s/%s.", daemon.namespace, daemon.name)
	if given != "" {
		note += fmt.Sprintf(" Yours override it for %s.", given)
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

// guessPolicy is for a command that does not have the daemon's flags. Before an installation there are none to have.
func (o *options) guessPolicy(given string, cause error) (note string) {
	if o.installed.IsHidden {
		o.view = status.View{
			Namespaces:     sets.New(o.config.Namespaces...),
			GuessesPushers: !o.policyFlags.Changed("source-namespaces"), GuessesDialects: !o.policyFlags.Changed("dialects"),
		}
	}
	if given == "" {
		return fmt.Sprintf("Using the default flags, because %v.", cause)
	}
	return fmt.Sprintf("Using your %s, and the default for each other flag, because %v.", given, cause)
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
	container := daemonContainer(deployments[0].Spec.Template.Spec.Containers)
	daemon.options, err = parseDaemonArgs(slices.Concat(container.Command[min(1, len(container.Command)):], container.Args))
	if err != nil {
		return daemon, fmt.Errorf("the arguments of Deployment %s/%s cannot be read: %.200q", daemon.namespace, daemon.name, err.Error())
	}
	daemon.deployment = status.Deployment{Replicas: 1, ReadyReplicas: deployments[0].Status.ReadyReplicas, Image: container.Image, ElectsLeader: daemon.leaderElect}
	if wanted := deployments[0].Spec.Replicas; wanted != nil {
		daemon.deployment.Replicas = *wanted
	}
	return daemon, nil
}

// daemonContainer returns the container named keyferry, or else the first. The API server requires one.
func daemonContainer(containers []corev1.Container) corev1.Container {
	return containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "keyferry" }))]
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
