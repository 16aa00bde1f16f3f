package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// controllers are the ones that Options.Controllers runs.
const controllers = "namespace-controller,garbage-collector-controller,resourcequota-controller," +
	"serviceaccount-controller,serviceaccount-token-controller,clusterrole-aggregation-controller"

func (c *Cluster) startControllerManager(ctx context.Context) error {
	program := filepath.Join(c.assets, "kube-controller-manager")
	_, err := os.Stat(program)
	if err != nil {
		return fmt.Errorf("this test needs kube-controller-manager; add it to KUBEBUILDER_ASSETS, or unset that and let make install it: %w", err)
	}
	enabled := controllers
	if c.Workloads {
		enabled += ",deployment-controller,replicaset-controller,statefulset-controller,daemonset-controller"
	}
	if c.Jobs {
		enabled += ",job-controller"
	}
	c.controllerManager, err = Spawn(program,
		"--kubeconfig="+c.Admin.Kubeconfig, "--controllers="+enabled, "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500",
		"--secure-port=0", // it listens nowhere
		"--service-account-private-key-file="+c.file("signing.key"), "--root-ca-file="+c.file("apiserver.crt"),
	)
	if err != nil {
		return err
	}
	// There is no health endpoint to ask, so wait for a controller's first write.
	return c.controllerManager.Await(ctx, startTimeout, func() error {
		_, err := c.Admin.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
