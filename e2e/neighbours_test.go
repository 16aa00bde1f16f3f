//go:build e2e && neighbours

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// neighbour returns the path of a program, or another file, that make test-neighbours has built.
func (e *env) neighbour(name string) string {
	e.T.Helper()
	directory := os.Getenv("NEIGHBOURS")
	if directory == "" {
		e.T.Fatal("NEIGHBOURS is not set; use make test-neighbours, which sets it")
	}
	return filepath.Join(directory, name)
}

// runNeighbour gives a program the input and the administrator's rights, and returns what it prints.
func (e *env) runNeighbour(name, input string, args ...string) string {
	e.T.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(e.T.Context(), e.neighbour(name), args...)
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(input), &stderr, []string{"KUBECONFIG=" + e.Admin.Kubeconfig, "HOME=" + e.T.TempDir()}
	output, err := cmd.Output()
	if err != nil {
		e.T.Fatalf("%s failed with %v:\n%s%s", name, err, output, &stderr)
	}
	return string(output)
}
