// keyferry keeps Secrets, ConfigMaps and certificates where a Kubernetes cluster needs them.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/keyferry/keyferry/internal/cli"
)

// release is set by the linker.
var release string

// unreleased is the version of a build that neither make nor Go has stamped.
const unreleased = "v0.1.0-dev"

// gcPercent lets the heap grow by half between two collections. At Go's default, which is double, 100,000 copies take 250 MiB.
const gcPercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	process := cli.Process{Args: os.Args, Version: version(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, AtTerminal: atTerminal()}
	code := process.Run(ctx)
	stop()
	os.Exit(code)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return cmp.Or(release, info.Main.Version)
	}
	return cmp.Or(release, unreleased)
}

// atTerminal reports whether standard input is a terminal. In a container it is the null device, which has the same mode.
func atTerminal() bool {
	stdin, err := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && stdin.Mode()&os.ModeCharDevice != 0 && !os.SameFile(stdin, null)
}
