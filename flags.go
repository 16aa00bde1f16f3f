package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/lease"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/reply"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/replication"
)

type command string

const (
	daemonCommand  command = ""
	statusCommand  command = "status"
	pruneCommand   command = "prune"
	versionCommand command = "version"
)

const usage = `keyferry keeps Secrets, ConfigMaps and certificates where a cluster needs them.

Usage:
  keyferry [flags]                       run the daemon
  keyferry status [flags]                show what the daemon would do, and write nothing
  keyferry prune [secret/NAME] [flags]   list the unwanted copies that the daemon leaves; --yes deletes them
  keyferry version

Flags:
`

type options struct {
	command command

	kubeconfig, context string
	qps                 float64
	verbosity           uint
	logFormat           format

	// The policy, which the daemon and the commands share.
	hasPolicyFlag           bool
	controllers, namespaces []string
	replication             replication.Policy
	caNamespace, caSecret   string
	kong                    dataplane.Config

	// The daemon's.
	metricsAddress, probeAddress string
	leaderElect                  bool
	leaseNamespace               string
	workers                      int

	// The commands'.
	namespace string
	output    format
	all, yes  bool
	timeout   time.Duration
	// source is the argument of prune. It has no namespace.
	source object.Ref
}

func parseArgs(args []string, help io.Writer) (*options, error) {
	o := &options{}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		o.command, args = command(args[0]), args[1:]
		if !slices.Contains([]command{statusCommand, pruneCommand, versionCommand}, o.command) {
			return nil, fmt.Errorf("unknown command %q; see keyferry --help", o.command)
		}
	}
	flags := o.flags()
	err := flags.Parse(args)
	if err == nil && o.command == pruneCommand && flags.NArg() > 0 {
		o.source, err = parseSource(flags.Arg(0))
		err = cmp.Or(err, flags.Parse(flags.Args()[1:]))
	}
	o.hasPolicyFlag = isAnySet(flags, policyFlags...)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return nil, err
	case err != nil:
		return nil, err
	case o.command == pruneCommand && o.namespace == "" && isAnySet(flags, "n", "namespace"):
		// An unset shell variable must not widen the command to the whole cluster.
		return nil, errors.New("the namespace is empty; name one, or leave -n out to prune in all")
	case o.command == pruneCommand && flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; prune takes one source", flags.Arg(0))
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; the command comes before the flags", flags.Arg(0))
	}
	return o, o.validate()
}

func isAnySet(flags *flag.FlagSet, names ...string) (set bool) {
	flags.Visit(func(f *flag.Flag) { set = set || slices.Contains(names, f.Name) })
	return set
}

// flags lets the commands take all of the daemon's, so that a Deployment's arguments can be pasted.
func (o *options) flags() *flag.FlagSet {
	f := flag.NewFlagSet("keyferry", flag.ContinueOnError)
	f.SetOutput(io.Discard)

	f.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount)")
	f.StringVar(&o.context, "context", "", "kubeconfig context `name`")
	f.Float64Var(&o.qps, "kube-api-qps", 0, "limit on `requests` per second to the API server (default: unlimited)")
	f.UintVar(&o.verbosity, "v", 0, "log `level`; no level logs a Secret's values")
	parsed(f, &o.logFormat, "log-format", "text", "log `format`: text or json", parseFormat)

	parsed(f, &o.controllers, "controllers", "", "`queues` to run, of "+strings.Join(queues, ",")+"; * is all but cabundle (default: *)", parseQueues)
	parsed(f, &o.namespaces, "namespaces", "", "`names` of the only namespaces to watch, so that a Role in each is enough (default: the whole cluster)", parseNamespaces)
	o.replication.Dialects = dialect.Default()
	f.Var(&o.replication.Dialects, "dialects", "other `tools` whose annotations are honoured; default and all stand for several")
	parsed(f, &o.replication.SourceNamespaces, "source-namespaces", "*", "`globs` of the namespaces that may push", match.Namespaces.Selection)
	parsed(f, &o.replication.ProtectedNamespaces, "protected-namespaces", "kube-system,openshift-*",
		"`globs` of the namespaces that take copies only by their own accept-from", optional(match.Namespaces.Selection))
	f.DurationVar(&o.replication.DeletionDelay, "deletion-delay", 3*time.Second, "how long an unwanted copy waits before it goes")
	f.IntVar(&o.replication.MaxDeletes, "max-deletes", 0, "hold a source's unwanted copies while it has more than this `number` (default: no limit)")
	parsed(f, &o.caNamespace, "ca-namespace", "cert-manager", "`namespace` of the service CA", parseName(match.Namespaces))
	parsed(f, &o.caSecret, "ca-secret", "service-ca-root", "`name` of the service CA's Secret", parseName(match.Objects))

	f.StringVar(&o.kong.AdminURL, "kong-admin-url", "", "`URL` of Kong's Admin API; turns the dataplane queue on")
	f.StringVar(&o.kong.Tag, "kong-tag", "", "the `tag` that marks this cluster's entities in Kong")
	f.StringVar(&o.kong.TokenFile, "kong-admin-token-file", "", "`file` with the Kong-Admin-Token")
	f.StringVar(&o.kong.CAFile, "kong-admin-ca-file", "", "`file` with the CA of the Admin API's certificate")
	parsed(f, &o.kong.Namespaces, "kong-namespaces", "*", "`globs` of the namespaces that may feed Kong", match.Namespaces.Selection)
	parsed(f, &o.kong.IngressClass, "ingress-class", "kong", "the `class` of Kong's Ingresses and Gateways", parseName(match.Objects))

	f.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "`address` of /metrics; 0 turns it off")
	f.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "`address` of /healthz and /readyz; 0 turns them off")
	f.BoolVar(&o.leaderElect, "leader-elect", false, "write only while holding the Lease")
	parsed(f, &o.leaseNamespace, "leader-election-namespace", "", "`namespace` of the Lease (default: the pod's)", optional(parseName(match.Namespaces)))
	f.IntVar(&o.workers, "workers", 16, "`number` of workers of each queue")

	if o.command == statusCommand {
		parsed(f, &o.namespace, "n", "", "report only on what comes from or goes to this `namespace`", optional(parseName(match.Namespaces)))
		parsed(f, &o.output, "o", "text", "output `format`: text or json", parseFormat)
		f.BoolVar(&o.all, "all", false, "also list the targets that are in sync")
	}
	if o.command == pruneCommand {
		parsed(f, &o.namespace, "n", "", "prune only the copies of the sources in this `namespace`", optional(parseName(match.Namespaces)))
		f.BoolVar(&o.yes, "yes", false, "delete the copies, and do not only list them")
	}
	if n := f.Lookup("n"); n != nil {
		parsed(f, &o.timeout, "timeout", "5m", "`time` that the API server has for listing the cluster", parseTimeout)
		f.Var(n.Value, "namespace", "the same as -n `namespace`")
	}
	return f
}

func (o *options) validate() error {
	switch {
	case o.workers < 1:
		return errors.New("--workers must be at least 1")
	case o.qps < 0 || math.IsNaN(o.qps):
		return errors.New("--kube-api-qps must not be negative")
	case o.replication.DeletionDelay < 0:
		return errors.New("--deletion-delay must not be negative")
	case o.replication.MaxDeletes < 0:
		return errors.New("--max-deletes must not be negative")
	case len(o.namespaces) > 0 && o.runs(cabundle.Queue):
		return errors.New("the cabundle queue fills objects that are in no namespace, so it cannot run with --namespaces")
	case o.kong.AdminURL == "" && (slices.Contains(o.controllers, dataplane.Queue) || o.kong.Tag+o.kong.TokenFile+o.kong.CAFile != ""):
		return errors.New("the dataplane queue needs --kong-admin-url")
	}
	return nil
}

func (o *options) runs(queue string) bool {
	runsDefaults := len(o.controllers) == 0 || slices.Contains(o.controllers, "*")
	return slices.Contains(o.controllers, queue) || runsDefaults && slices.Contains(defaultQueues, queue)
}

// connection returns how to reach the API server, and the namespace that keyferry runs in.
func (o *options) connection() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster to talk to; pass --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	config.Wrap(lease.Guard)
	config.Wrap(reply.Shorten)
	config.UserAgent = "keyferry/" + version()
	// An admission policy's warning can quote the object.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	// The workers bound the load, and the server's priority and fairness does the rest.
	config.QPS = -1
	if o.qps > 0 {
		config.QPS, config.Burst = float32(o.qps), int(math.Ceil(o.qps))
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// parsed defines a flag whose text goes through parse.
func parsed[T any](f *flag.FlagSet, target *T, name, initial, usage string, parse func(string) (T, error)) {
	*target, _ = parse(initial) // a test holds the defaults to be valid
	f.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
	f.Lookup(name).DefValue = initial
}

func optional[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, err error) {
		if strings.TrimSpace(text) == "" {
			return none, nil
		}
		return parse(text)
	}
}

func parseName(names match.Names) func(string) (string, error) {
	return func(text string) (string, error) { return text, names.Check(text) }
}

// parseSource reads an object as kubectl names it.
func parseSource(text string) (object.Ref, error) {
	kinds := map[string]object.Kind{
		"secret": object.Secret, "secrets": object.Secret, "configmap": object.ConfigMap, "configmaps": object.ConfigMap, "cm": object.ConfigMap,
	}
	resource, name, _ := strings.Cut(text, "/")
	kind, known := kinds[strings.ToLower(resource)]
	if !known || match.Objects.Check(name) != nil {
		return object.Ref{}, fmt.Errorf("%q is not a source; write secret/NAME or configmap/NAME, and give its namespace with -n", text)
	}
	return object.Ref{Kind: kind, Name: name}, nil
}

func parseNamespaces(text string) ([]string, error) {
	names := match.Items(text)
	if len(names) == 0 {
		// An unset shell variable must not widen keyferry to the whole cluster.
		return nil, errors.New("name a namespace, or leave the flag out to watch the whole cluster")
	}
	for _, name := range names {
		if err := match.Namespaces.Check(name); err != nil {
			return nil, fmt.Errorf("%w; the flag takes plain names and no globs", err)
		}
	}
	return names, nil
}

func parseQueues(text string) ([]string, error) {
	names := match.Items(strings.ToLower(text))
	for _, name := range names {
		if name != "*" && !slices.Contains(queues, name) {
			return nil, fmt.Errorf("unknown queue %q; choose from *,%s", name, strings.Join(queues, ","))
		}
	}
	return names, nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, errors.New("give a time above zero with its unit, such as 30s")
	}
	return timeout, nil
}

type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func parseFormat(text string) (format, error) {
	if f := format(strings.ToLower(strings.TrimSpace(text))); f == textFormat || f == jsonFormat {
		return f, nil
	}
	return "", errors.New("choose text or json")
}
