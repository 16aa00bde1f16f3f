package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Pool hands one control plane to one test after another, because starting it costs more than most tests do.
// In between, it puts back what etcd held at the start. The zero Pool is empty.
type Pool struct {
	mu   sync.Mutex
	idle []*Cluster
}

// Get is Start. It takes an idle control plane unless the Options ask for another kind of API server.
func (p *Pool) Get(ctx context.Context, options Options) (*Cluster, error) {
	if options.NoStreaming || options.SecretsApart || options.AuditAll || options.AuditReadsOnly || len(options.AdmissionPlugins) > 0 {
		return Start(ctx, options)
	}
	c, err := p.takeOrStart(ctx, options)
	if err != nil {
		return nil, err
	}
	c.Options, c.Admin.binary = options, options.Binary
	if err := c.prepare(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (p *Pool) takeOrStart(ctx context.Context, options Options) (*Cluster, error) {
	if c := p.take(); c != nil {
		return c, nil
	}
	c, err := startServers(ctx, options)
	if err != nil {
		return nil, err
	}
	err = c.apiServer.Await(ctx, startTimeout, func() (err error) {
		c.pristine, err = c.takeSnapshot(ctx)
		return errors.Join(err, c.pristine.checkComplete())
	})
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (p *Pool) take() *Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[0]
	p.idle = p.idle[1:]
	return c
}

// Put takes back a control plane on which no daemon runs any more. It stops one that cannot be made as new.
func (p *Pool) Put(ctx context.Context, c *Cluster) {
	if c.pristine == nil || c.reset(ctx) != nil {
		c.Stop()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

// Close stops the idle control planes.
func (p *Pool) Close() {
	for c := p.take(); c != nil; c = p.take() {
		c.Stop()
	}
}

// These are keys in etcd, less "/registry/".
var (
	// createdLate is what the API server creates only after it is ready.
	createdLate = []string{"namespaces/default", "namespaces/kube-system", "namespaces/kube-public", "namespaces/kube-node-lease", "services/specs/default/kubernetes"}
	// serversOwn begins the keys that the API server writes at any time.
	serversOwn = []string{
		"leases/kube-system/apiserver-", "configmaps/kube-system/extension-apiserver-", "configmaps/kube-system/kube-apiserver-",
		"flowschemas/", "prioritylevelconfigurations/", "servicecidrs/", "ipaddresses/", "ranges/",
	}
	// plainResources leave nothing behind in the API server. CRDs and admission rules do, for a while.
	plainResources = sets.New(
		"namespaces", "secrets", "configmaps", "events", "leases", "serviceaccounts", "services", "ingress", "networkpolicies", "poddisruptionbudgets",
		"roles", "rolebindings", "clusterroles", "clusterrolebindings",
		"deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions", "jobs", "cronjobs", "pods", "minions",
	)
)

func (s snapshot) checkComplete() error {
	for _, key := range createdLate {
		if _, exists := s["/registry/"+key]; !exists {
			return fmt.Errorf("the API server has not created %s", key)
		}
	}
	return nil
}

// reset undoes every write since the start. The API server follows etcd, so its caches and watches see deletions.
func (c *Cluster) reset(ctx context.Context) error {
	c.controllerManager.Kill()
	present, err := c.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	undo, err := present.changesTo(c.pristine)
	if err != nil {
		return err
	}
	for operations := range slices.Chunk(undo, maxOperations) {
		if err := c.transact(ctx, operations...); err != nil {
			return err
		}
	}
	log, err := os.Stat(c.file("audit.log"))
	if err != nil {
		return err
	}
	c.auditStart, c.Keyferry = int(log.Size()), Access{}
	return nil
}

func (s snapshot) changesTo(wanted snapshot) ([]operation, error) {
	var operations []operation
	for key := range sets.KeySet(s).Union(sets.KeySet(wanted)) {
		name := strings.TrimPrefix(key, "/registry/")
		resource, _, _ := strings.Cut(name, "/")
		switch value, isWanted := wanted[key]; {
		case s[key] == value, slices.ContainsFunc(serversOwn, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		case !plainResources.Has(resource):
			return nil, fmt.Errorf("%s cannot be undone", name)
		case isWanted:
			operations = append(operations, operation{Put: &keyValue{Key: []byte(key), Value: []byte(value)}})
		default:
			operations = append(operations, operation{Delete: &keyRange{Key: []byte(key)}})
		}
	}
	return operations, nil
}
