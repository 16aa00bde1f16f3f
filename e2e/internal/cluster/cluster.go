// Package cluster runs a real Kubernetes control plane on loopback, and the built
// daemon against it. It reads no kubeconfig but those that it writes. It must
// be used from the root of the repository.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/keyutil"
)

const startTimeout = 2 * time.Minute

// Options chooses a kind of server, and the daemon to run against it.
type Options struct {
	// NoStreaming makes it refuse streaming lists, as Kubernetes 1.33 does.
	NoStreaming bool
	// AuditReadsOnly keeps the cost of auditing out of writes that are timed.
	AuditReadsOnly bool
	// AuditAll adds watches, and the other API groups.
	AuditAll bool
	// NoManifests leaves keyferry uninstalled.
	NoManifests bool
	// Controllers runs kube-controller-manager, so that deleted namespaces go, dependents
	// are collected, quotas are counted, and service accounts and their tokens appear.
	Controllers bool
	// Workloads adds the controllers of Deployments, ReplicaSets, StatefulSets and DaemonSets. Their pods never start.
	Workloads bool
	// Jobs adds the controller of Jobs to those.
	Jobs bool
	// AdmissionPlugins are enabled beside the server's default ones.
	AdmissionPlugins []string
	// SecretsApart stores Secrets in an etcd of their own.
	SecretsApart bool
	// LazyGC has the servers use more memory and less time, which suits small clusters.
	LazyGC bool
	// Binary is the keyferry to run. The default is the one that make build writes.
	Binary string
}

// Cluster is a control plane with keyferry's manifests applied.
type Cluster struct {
	Options
	// Admin may do anything, and Keyferry what the shipped ServiceAccount may.
	Admin, Keyferry Access

	assets, dir              string
	address                  string
	etcdAddress, peerAddress string
	etcd, apiServer          *Process
	controllerManager        *Process
	secretsEtcd              *Process
	secretsEtcdAddress       string
	programs                 programs
	// auditStart is where the audit log of the present user begins.
	auditStart int
	// pristine is what etcd held at the start. It is nil unless a Pool may use the control plane again.
	pristine snapshot
}

// Start starts a control plane from the binaries in KUBEBUILDER_ASSETS.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c, err := startServers(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := c.prepare(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// startServers starts etcd and the API server.
func startServers(ctx context.Context, options Options) (_ *Cluster, err error) {
	c := &Cluster{Options: options, assets: os.Getenv("KUBEBUILDER_ASSETS"), address: FreeAddress()}
	c.etcdAddress, c.peerAddress = "http://"+FreeAddress(), "http://"+FreeAddress()
	if c.assets == "" {
		return nil, errors.New("KUBEBUILDER_ASSETS is not set; use make, which sets it")
	}
	if c.dir, err = os.MkdirTemp("", "keyferry-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()

	if err := c.startEtcd(); err != nil {
		return nil, err
	}
	if c.SecretsApart {
		c.secretsEtcdAddress = "http://" + FreeAddress()
		if c.secretsEtcd, err = c.spawnEtcd("secrets-etcd", c.secretsEtcdAddress, "http://"+FreeAddress()); err != nil {
			return nil, err
		}
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	adminToken := rand.Text()
	for name, text := range map[string]string{
		"signing.key": string(signingKey),
		"tokens.csv":  adminToken + ",admin,admin,system:masters\n",
		"audit.yaml":  c.auditPolicy(),
	} {
		if err := os.WriteFile(c.file(name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	return c, c.startAPIServer(ctx, adminToken)
}

// prepare adds the controllers and keyferry's manifests, as the Options say.
func (c *Cluster) prepare(ctx context.Context) (err error) {
	if c.Controllers || c.Workloads {
		if err := c.startControllerManager(ctx); err != nil {
			return err
		}
	}
	if c.NoManifests {
		return nil
	}
	if _, err := c.Kubectl(ctx, "apply", "-f", "manifests/"); err != nil {
		return err
	}
	addFlag := `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "` + SingleTeam + `"}]`
	if _, err := c.Admin.Client.AppsV1().Deployments(Namespace).Patch(ctx, "keyferry", types.JSONPatchType, []byte(addFlag), metav1.PatchOptions{}); err != nil {
		return err
	}
	c.Keyferry, err = c.ServiceAccount(ctx, Namespace, "keyferry")
	return err
}

func (c *Cluster) startAPIServer(ctx context.Context, adminToken string) (err error) {
	_, port, _ := net.SplitHostPort(c.address)
	args := []string{
		"--etcd-servers=" + c.etcdAddress, "--cert-dir=" + c.dir, "--secure-port=" + port,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.1.0.0/16",
		"--authorization-mode=RBAC", "--token-auth-file=" + c.file("tokens.csv"), "--service-account-issuer=https://" + c.address,
		"--service-account-key-file=" + c.file("signing.key"), "--service-account-signing-key-file=" + c.file("signing.key"),
		"--audit-policy-file=" + c.file("audit.yaml"), "--audit-log-path=" + c.file("audit.log"),
	}
	if c.NoStreaming {
		args = append(args, "--feature-gates=WatchList=false")
	}
	if c.SecretsApart {
		args = append(args, "--etcd-servers-overrides=/secrets#"+c.secretsEtcdAddress)
	}
	if len(c.AdmissionPlugins) > 0 {
		args = append(args, "--enable-admission-plugins="+strings.Join(c.AdmissionPlugins, ","))
	}
	if c.apiServer, err = c.spawnServer("kube-apiserver", args...); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, startTimeout, func() (err error) {
		// The server writes the certificate that a client needs as it starts.
		if c.Admin, err = c.direct(adminToken, "default"); err != nil {
			return err
		}
		return c.Admin.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StopAPIServer kills the API server, and leaves etcd.
func (c *Cluster) StopAPIServer() {
	c.pristine = nil
	c.apiServer.Kill()
}

// RestartAPIServer starts it anew, on the same address and with the present Options.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.StopAPIServer()
	return c.startAPIServer(ctx, c.Admin.Config.BearerToken)
}

// Stop ends the control plane and removes its files.
func (c *Cluster) Stop() {
	c.controllerManager.Kill()
	c.apiServer.Kill()
	c.etcd.Kill()
	c.secretsEtcd.Kill()
	_ = os.RemoveAll(c.dir) // it is a temporary directory
}

func (c *Cluster) file(name string) string {
	return filepath.Join(c.dir, name)
}

// KubectlPath is the kubectl that matches the server.
func (c *Cluster) KubectlPath() string {
	return filepath.Join(c.assets, "kubectl")
}

// Kubectl runs kubectl as the administrator, and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return c.Pipe(ctx, "", args...)
}

// Pipe is Kubectl with a standard input.
func (c *Cluster) Pipe(ctx context.Context, input string, args ...string) (string, error) {
	return c.runAsAdmin(ctx, c.KubectlPath(), c.dir, input, args)
}

func (c *Cluster) runAsAdmin(ctx context.Context, program, home, input string, args []string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	// Nothing of the user's: no kubeconfig, settings, plugins or cache.
	cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + c.Admin.Kubeconfig, lazyGC}
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, stderr.String())
	}
	return string(output), err
}

// InstallRoutes adds a small Route API, or the CRD that ROUTE_CRD names.
func (c *Cluster) InstallRoutes(ctx context.Context) error {
	return c.installCRD(ctx, cmp.Or(os.Getenv("ROUTE_CRD"), "e2e/testdata/route-crd.yaml"))
}

// InstallGateways adds a small Gateway API.
func (c *Cluster) InstallGateways(ctx context.Context) error {
	return c.installCRD(ctx, "e2e/testdata/gateway-crd.yaml")
}

func (c *Cluster) installCRD(ctx context.Context, file string) error {
	if _, err := c.Kubectl(ctx, "apply", "-f", file); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, startTimeout, func() error {
		_, err := c.Kubectl(ctx, "wait", "--for=condition=Established", "-f", file)
		return err
	})
}
