package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// Helm runs the Helm 4 that HELM names as the administrator, and returns its standard output.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	return c.runHelm(ctx, "HELM", args)
}

// Helm3 does the same with the Helm 3 that HELM3 names.
func (c *Cluster) Helm3(ctx context.Context, args ...string) (string, error) {
	return c.runHelm(ctx, "HELM3", args)
}

func (c *Cluster) runHelm(ctx context.Context, variable string, args []string) (string, error) {
	program, err := exec.LookPath(os.Getenv(variable))
	if err != nil {
		return "", fmt.Errorf("%s names no program; use make test-helm, which sets it: %w", variable, err)
	}
	return c.runAsAdmin(ctx, program, c.file("helm-home"), "", args)
}
