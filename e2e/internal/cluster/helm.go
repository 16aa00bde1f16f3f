package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
)

// Helm runs helm as the administrator, and returns its standard output.
// The program is the one that HELM names, or else the one on the PATH.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("HELM"), "helm"))
	if err != nil {
		return "", fmt.Errorf("this test needs Helm 4 on the PATH or in HELM: %w", err)
	}
	return c.runAsAdmin(ctx, program, c.file("helm-home"), "", args)
}
