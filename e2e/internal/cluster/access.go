package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Namespace is where the manifests install keyferry.
const Namespace = "keyferry-system"

const tokenLifetime = 240 * time.Hour

// SingleTeam lets every namespace push. The cluster's Deployment has it too, so the administrator's commands find it there.
const SingleTeam = "--source-namespaces=*"

// usualFlags are for a ServiceAccount, which cannot read that Deployment.
var usualFlags = []string{SingleTeam, "--metrics-object-names"}

// Access is one identity's way in.
type Access struct {
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	// binary is the keyferry that StartDaemon and Run start.
	binary string
	// flags come before the arguments of each daemon and command, which override them.
	flags []string
	// env is nil for the environment of this process.
	env []string
	// programs are those of its cluster.
	programs *programs
}

// ServiceAccount returns the access that a pod in that namespace would have.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (Access, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	token, err := c.Admin.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return Access{}, err
	}
	a, err := c.direct(token.Status.Token, namespace)
	return a.WithFlags(usualFlags...), err
}

// KeyferryThrough is keyferry's access by way of a proxy with that certificate.
func (c *Cluster) KeyferryThrough(proxy string, certificate []byte) (Access, error) {
	a, err := c.access(c.Keyferry.Config.BearerToken, Namespace, proxy, certificate)
	return a.WithFlags(usualFlags...), err
}

func (c *Cluster) direct(token, namespace string) (Access, error) {
	certificate, err := os.ReadFile(c.file("apiserver.crt"))
	if err != nil {
		return Access{}, err
	}
	return c.access(token, namespace, "https://"+c.address, certificate)
}

func (c *Cluster) access(token, namespace, server string, certificate []byte) (a Access, err error) {
	a.binary = cmp.Or(c.Binary, defaultBinary)
	a.programs = &c.programs
	a.Kubeconfig = c.file("kubeconfig-" + rand.Text()[:6])
	if err := clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"local": {Server: server, CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*api.AuthInfo{"local": {Token: token}},
		Contexts:       map[string]*api.Context{"local": {Cluster: "local", AuthInfo: "local", Namespace: namespace}},
		CurrentContext: "local",
	}, a.Kubeconfig); err != nil {
		return a, err
	}
	a.Config = &rest.Config{Host: server, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	a.Config.CAData = certificate
	if a.Client, err = kubernetes.NewForConfig(a.Config); err != nil {
		return a, err
	}
	a.Dynamic, err = dynamic.NewForConfig(a.Config)
	return a, err
}
