package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const deploymentLabel = "app.kubernetes.io/name=keyferry"

// readPolicyFromDeployment takes the policy from the arguments of the daemon, if it can, and returns a sentence that says so.
func (o *options) readPolicyFromDeployment(ctx context.Context, config *rest.Config, ownNamespace string) string {
	const usingDefaults = "Using the default flags, because "
	deployments, err := listDeployments(ctx, config, ownNamespace)
	switch {
	case err != nil:
		return fmt.Sprintf(usingDefaults+"the daemon's Deployment cannot be read: %v", err)
	case len(deployments) == 0:
		return ""
	case len(deployments) > 1:
		return fmt.Sprintf(usingDefaults+"%d Deployments have the label %s. Pass the daemon's flags.", len(deployments), deploymentLabel)
	}
	name := deployments[0].Namespace + "/" + deployments[0].Name
	daemon, err := parseDaemonArgs(daemonArgs(deployments[0].Spec.Template.Spec.Containers))
	if err != nil {
		return fmt.Sprintf(usingDefaults+"the arguments of Deployment %s cannot be read: %.200q", name, err.Error())
	}
	o.policy = daemon.policy
	o.leaseNamespace = cmp.Or(o.leaseNamespace, daemon.leaseNamespace, deployments[0].Namespace)
	if daemon.kong.AdminURL != "" && o.kong.AdminURL == "" {
		return fmt.Sprintf("Using the flags of Deployment %s. Kong is left out; to include it, pass --kong-admin-url and --kong-tag.", name)
	}
	return fmt.Sprintf("Using the flags of Deployment %s.", name)
}

// listDeployments looks only in the caller's own namespace if it may not look in all.
func listDeployments(ctx context.Context, config *rest.Config, ownNamespace string) ([]appsv1.Deployment, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	labelled := metav1.ListOptions{LabelSelector: deploymentLabel}
	list, err := client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, labelled)
	if apierrors.IsForbidden(err) {
		list, err = client.AppsV1().Deployments(ownNamespace).List(ctx, labelled)
	}
	if err != nil {
		return nil, err
	}
	return list.Items, nil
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
