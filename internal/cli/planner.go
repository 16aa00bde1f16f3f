package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/access"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	kfsync "github.com/keyferry/keyferry/sync"
)

// planner is the daemon's sync functions on filled caches, for a command that runs with the caller's rights.
type planner struct {
	*kfsync.Wiring
	// namespace is that of -n, or else that of the kubeconfig's context.
	namespace  string
	namespaces informers.Cache[*informers.Namespace]
	// objects and surveyor are set only by startPlannerWithObjects.
	objects  informers.Objects
	surveyor *access.Surveyor
}

func (o *options) startPlanner(ctx context.Context) (*planner, error) {
	return o.startPlannerWith(ctx, func(*planner) {})
}

// startPlannerWithObjects also watches Secrets and ConfigMaps if no queue does.
func (o *options) startPlannerWithObjects(ctx context.Context) (*planner, error) {
	return o.startPlannerWith(ctx, func(p *planner) { p.objects, p.surveyor = p.Caches.Objects(), access.NewSurveyor(p.Wiring, &o.config) })
}

// connectQuietly checks the flags, and returns the connection for a command.
func (o *options) connectQuietly() (config *rest.Config, ownNamespace string, err error) {
	if err := o.validate(); err != nil {
		return nil, "", err
	}
	// Errors are returned; client-go's account of them is for -v.
	logs := o.Stderr
	if o.verbosity == 0 {
		logs = io.Discard
	}
	configureLogging(o.logFormat, o.verbosity, logs)
	return o.connection()
}

// newPlanner chooses the policy, and reads nothing else yet. The note says where the flags come from.
func (o *options) newPlanner(ctx context.Context) (p *planner, note string, err error) {
	config, ownNamespace, err := o.connectQuietly()
	if err != nil {
		return nil, "", err
	}
	inTime, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	note, err = o.choosePolicy(inTime, client, ownNamespace)
	if err != nil {
		return nil, "", err
	}
	wiring, err := o.wire(config, ownNamespace)
	return &planner{Wiring: wiring, namespace: cmp.Or(o.namespace, ownNamespace)}, note, err
}

func (o *options) startPlannerWith(ctx context.Context, addCaches func(*planner)) (*planner, error) {
	inTime, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	p, policyNote, err := o.newPlanner(ctx)
	if err != nil {
		return nil, err
	}
	p.namespaces = p.Caches.NamespacesIfPermitted()
	addCaches(p)
	p.Caches.Start(ctx)
	switch err := p.Caches.WaitForSync(inTime); {
	case err != nil && errors.Is(inTime.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("the cluster was not read within --timeout=%s: %w", o.timeout, cmp.Or(p.Caches.Ready(), err))
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; if you have rights only in some namespaces, name them in --namespaces", err)
	case err != nil:
		return nil, err
	}
	if policyNote != "" {
		fmt.Fprintln(o.Stderr, policyNote)
	}
	return p, nil
}

// checkNamespace fails for a namespace that is known not to exist, or that keyferry does not read.
func (p *planner) checkNamespace(name string) error {
	if err := p.Caches.Coverage().Unknown(name); err != nil {
		return err
	}
	if p.lacksNamespace(name) {
		return fmt.Errorf("namespace %s does not exist", name)
	}
	return nil
}

func (p *planner) lacksNamespace(name string) bool {
	// The cache is empty for a caller who may not list Namespaces.
	return p.namespaces.Get(object.NamespaceRef(name)) == nil && len(p.namespaces.List()) > 0
}

// readsNamespace reports whether the annotations of a Namespace count.
func (p *planner) readsNamespace(name string) bool {
	namespace := p.namespaces.Get(object.NamespaceRef(name))
	return p.Caches.Coverage().IsWholeCluster() || namespace != nil && !namespace.Admission.Unread
}

// startPlannerFor is startPlanner for a command whose arguments name a Secret or ConfigMap.
func (o *options) startPlannerFor(ctx context.Context, args []string) (*planner, object.Ref, error) {
	k, name, err := parseObject(args, dataKinds)
	if err != nil {
		return nil, object.Ref{}, err
	}
	p, err := o.startPlannerWithObjects(ctx)
	if err != nil {
		return nil, object.Ref{}, err
	}
	return p, object.Ref{Kind: k.Kind, Namespace: p.namespace, Name: name}, nil
}

// checkNamespaceFlag keeps an unset shell variable from widening a command that writes, or from sending it elsewhere.
func (o *options) checkNamespaceFlag(cmd *cobra.Command) error {
	if cmd.Flags().Changed("namespace") && o.namespace == "" {
		return errors.New("the namespace is empty; name one, or leave -n out")
	}
	return nil
}

const uncheckedFailures = "whether the daemon has tried the pending writes and failed, since you may not list Events"

// readFailures adds the daemon's own reasons to o.view, and reports whether the caller may see them all.
func (o *options) readFailures(ctx context.Context, p *planner) (isComplete bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	o.view.Failures, isComplete, err = status.ReadFailures(ctx, p.Caches.Factory())
	return isComplete, err
}
