package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/clusters"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/replication"
	"github.com/keyferry/keyferry/sync/serviceaccount"
	"github.com/keyferry/keyferry/sync/servingcert"
)

type options struct {
	Process

	kubeconfig, context string
	qps                 float64
	verbosity           uint
	logFormat           format

	// config is set by policyFlags.
	config      config.Config
	policyFlags *pflag.FlagSet
	kong        kongFlags

	// The daemon's.
	metricsAddress, probeAddress string
	metricsObjectNames           bool
	leaderElect                  bool
	leaseNamespace               string
	workers                      int

	// The commands'.
	namespace     string
	allNamespaces bool
	output        format
	timeout       time.Duration
	// canWrite is set by the commands that have --yes.
	canWrite, yes bool
	// leftOutQueue is one that the command does not need.
	leftOutQueue string
	// leavesKongOut says that the daemon's Deployment has Kong's flags, and the command has not.
	leavesKongOut bool
	// installed and view are what the search for the daemon's flags has found, and what it leaves in doubt.
	installed status.Installation
	view      status.View
}

// newPolicyFlags returns the flags that decide what the daemon does.
func newPolicyFlags(c *config.Config) *pflag.FlagSet {
	c.ServiceCA.Kind = object.Secret
	f := pflag.NewFlagSet("policy", pflag.ContinueOnError)
	parsed(f, &c.Controllers, "controllers", "", "`queues` to run, of "+strings.Join(kfsync.Queues(), ",")+"; * is all but the last four (default: *)", parseQueues)
	parsed(f, &c.Namespaces, "namespaces", "", "`names` of the only namespaces to watch, so that a Role in each is enough (default: the whole cluster)", parseNamespaces)
	parsed(f, &c.Dialects, "dialects", annotations.DefaultDialects().String(), "other `tools` whose annotations are honoured; default and all stand for several", parseDialects)
	parsed(f, &c.SourceNamespaces, "source-namespaces", "",
		"`globs` of the namespaces that may push anywhere; any other may push only where accept-from names it (default: none)", optional(match.Namespaces.Globs))
	parsed(f, &c.ProtectedNamespaces, "protected-namespaces", "kube-system,openshift-*",
		"`globs` of the namespaces that take copies only by their own accept-from", optional(match.Namespaces.Selection))
	f.DurationVar(&c.DeletionDelay, "deletion-delay", 3*time.Second, "how long an unwanted copy waits before it goes")
	f.IntVar(&c.MaxDeletes, "max-deletes", 10, "hold a source's unwanted copies while they are in more than this `number` of namespaces; 0 is no limit")
	parsed(f, &c.ServiceCA.Namespace, "ca-namespace", annotations.DefaultServiceCA.Namespace, "`namespace` of the service CA", parseName(match.Namespaces))
	parsed(f, &c.ServiceCA.Name, "ca-secret", annotations.DefaultServiceCA.Name, "`name` of the service CA's Secret", parseName(match.Objects))
	f.BoolVar(&c.CreateCA, "create-ca", false, "create the service CA if it does not exist")
	parsed(f, &c.CALifetime, "ca-lifetime", "87600h", "`time` for which a CA that keyferry creates is valid", parseLifetime)
	parsed(f, &c.ServingCertLifetime, "serving-cert-lifetime", "8760h", "`time` for which a Service's certificate is valid", parseLifetime)
	f.BoolVar(&c.ShortNames, "serving-cert-short-names", false, "also issue for NAME, NAME.NAMESPACE and the cluster IPs")
	parsed(f, &c.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS `domain`", parseDomain)
	parsed(f, &c.KongNamespaces, "kong-namespaces", "",
		"`globs` of the namespaces that may feed Kong (default: any, but CAs and kong-snis only from --source-namespaces)", optional(match.Namespaces.Selection))
	parsed(f, &c.IngressClass, "ingress-class", "kong", "the `class` of Kong's Ingresses and Gateways", parseName(match.Objects))
	parsed(f, &c.PullSecrets, "attach-pull-secrets", "", "registry `Secrets`, as namespace/name, to add to ServiceAccounts; turns the serviceaccount queue on", parseSecrets)
	parsed(f, &c.AttachTo, "attach-to", "default", "`globs` of the ServiceAccounts that get those Secrets", optional(match.Objects.Selection))
	f.StringVar(&c.HubKubeconfig, "hub-kubeconfig", "", "kubeconfig `file` whose context has this cluster's namespace on a hub; turns the hub queue on")
	parsed(f, &c.MirrorNamespace, "mirror-namespace", "keyferry-hub", "`namespace` for the mirrors of what the hub sends, which may push", parseName(match.Namespaces))
	f.DurationVar(&c.RestartDelay, "restart-delay", 10*time.Second, "how long a restart waits for further changes")
	f.IntVar(&c.MaxRestarts, "max-restarts", 5, "`number` of namespaces that may roll for one source at a time; 0 is no limit")
	return f
}

func (o *options) addSharedFlags(f *pflag.FlagSet) {
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount)")
	f.StringVar(&o.context, "context", "", "kubeconfig context `name`")
	f.Float64Var(&o.qps, "kube-api-qps", 0, "limit on `requests` per second to the API server (default: unlimited)")
	f.UintVarP(&o.verbosity, "v", "v", 0, "log `level`; no level logs a Secret's values")
	parsed(f, &o.logFormat, "log-format", "text", "log `format`: text or json", parseFormat(textFormat, jsonFormat))

	o.policyFlags = newPolicyFlags(&o.config)
	f.AddFlagSet(o.policyFlags)

	f.StringVar(&o.kong.adminURL, "kong-admin-url", "", "`URL` of Kong's Admin API; turns the dataplane queue on")
	f.StringVar(&o.kong.tag, "kong-tag", "", "the `tag` that marks this cluster's entities in Kong")
	f.StringVar(&o.kong.tokenFile, "kong-admin-token-file", "", "`file` with the Kong-Admin-Token")
	f.StringVar(&o.kong.caFile, "kong-admin-ca-file", "", "`file` with the CA of the Admin API's certificate")
}

func (o *options) addDaemonFlags(f *pflag.FlagSet) {
	f.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "`address` of /metrics; 0 turns it off")
	f.BoolVar(&o.metricsObjectNames, "metrics-object-names", false, "put the names of objects into /metrics, which has no authentication")
	f.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "`address` of /healthz and /readyz; 0 turns them off")
	f.BoolVar(&o.leaderElect, "leader-elect", false, "write only while holding the Lease")
	parsed(f, &o.leaseNamespace, "leader-election-namespace", "", "`namespace` of the Lease and of the restart queue's key (default: the pod's)", optional(parseName(match.Namespaces)))
	f.IntVar(&o.workers, "workers", 32, "`number` of workers of each queue")
}

// tolerateDaemonFlags lets a Deployment's arguments be pasted after a command.
func (o *options) tolerateDaemonFlags(f *pflag.FlagSet) {
	hidden := pflag.NewFlagSet("daemon", pflag.ContinueOnError)
	o.addDaemonFlags(hidden)
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	f.AddFlagSet(hidden)
}

// addCommandFlags adds those of a command that takes a namespace.
func (o *options) addCommandFlags(cmd *cobra.Command, namespaceUsage string) {
	cmd.Flags().VarP(newParsed(&o.namespace, "", optional(parseName(match.Namespaces))), "namespace", "n", namespaceUsage)
	o.addOutputFlags(cmd)
}

// addOutputFlags adds those that every command has which reads the cluster.
func (o *options) addOutputFlags(cmd *cobra.Command) {
	o.addFormatFlag(cmd, textFormat, jsonFormat, yamlFormat)
	parsed(cmd.Flags(), &o.timeout, "timeout", "5m", "`time` that the API server has for listing the cluster", parseTimeout)
}

func (o *options) addFormatFlag(cmd *cobra.Command, choices ...format) {
	var formats []cobra.Completion
	for _, choice := range choices {
		formats = append(formats, string(choice))
	}
	cmd.Flags().VarP(newParsed(&o.output, "text", parseFormat(choices...)), "output", "o", "output `format`: "+strings.Join(formats, ", "))
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
}

// givenPolicyFlags names those on the command line, for a message. It is empty if there are none.
func (o *options) givenPolicyFlags() string {
	var names []string
	o.policyFlags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			names = append(names, "--"+f.Name)
		}
	})
	return strings.Join(names, ", ")
}

func (o *options) validate() error {
	switch {
	case o.workers < 1:
		return errors.New("--workers must be at least 1")
	case o.qps < 0 || math.IsNaN(o.qps):
		return errors.New("--kube-api-qps must not be negative")
	case o.config.DeletionDelay < 0:
		return errors.New("--deletion-delay must not be negative")
	case o.config.MaxDeletes < 0:
		return errors.New("--max-deletes must not be negative")
	case o.config.RestartDelay < 0:
		return errors.New("--restart-delay must not be negative")
	case o.config.MaxRestarts < 0:
		return errors.New("--max-restarts must not be negative")
	case len(o.config.PullSecrets) == 0 && slices.Contains(o.config.Controllers, serviceaccount.Queue):
		return errors.New("the serviceaccount queue needs --attach-pull-secrets")
	case len(o.config.Namespaces) > 0 && kfsync.Runs(&o.config, cabundle.Queue):
		return errors.New("the cabundle queue fills objects that are in no namespace, so it cannot run with --namespaces")
	case len(o.config.Namespaces) > 0 && kfsync.Runs(&o.config, clusters.Queue):
		return errors.New("the clusters queue finds clusters by their Namespaces, so it cannot run with --namespaces")
	case !kfsync.Runs(&o.config, replication.Queue) && (o.config.HubKubeconfig != "" || kfsync.Runs(&o.config, clusters.Queue)):
		return errors.New("a hub and a spoke need the replication queue; add it to --controllers")
	case o.config.HubKubeconfig != "" && len(o.config.Namespaces) > 0 && !slices.Contains(o.config.Namespaces, o.config.MirrorNamespace):
		return fmt.Errorf("the mirror namespace, %s, must be in --namespaces; add it, or set --mirror-namespace", o.config.MirrorNamespace)
	case o.config.CreateCA && !kfsync.Runs(&o.config, servingcert.Queue):
		return errors.New("--create-ca needs the servingcert queue; add --controllers=*,servingcert")
	case len(o.config.Namespaces) > 0 && kfsync.Runs(&o.config, servingcert.Queue) && !slices.Contains(o.config.Namespaces, o.config.ServiceCA.Namespace):
		return fmt.Errorf("the servingcert queue needs the service CA's namespace, %s, in --namespaces; add it, or set --ca-namespace", o.config.ServiceCA.Namespace)
	case o.kong.adminURL == "" && (slices.Contains(o.config.Controllers, dataplane.Queue) || o.kong.tag+o.kong.tokenFile+o.kong.caFile != ""):
		return errors.New("the dataplane queue needs --kong-admin-url")
	}
	return nil
}
