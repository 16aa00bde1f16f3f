// Package cli is keyferry's command line: the daemon, and the commands that plan as it does.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
)

// pluginName is the name under which kubectl finds keyferry.
const pluginName = "kubectl-keyferry"

// errUnsettled is exit code 1. The command has printed what is left to do.
var errUnsettled = errors.New("something is left to do")

// Process is what the command line gets from package main.
type Process struct {
	// Args begins with the program's own name.
	Args           []string
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	AtTerminal     bool
	RunDaemon      func(context.Context, Daemon) error
}

// Run runs the command that the arguments name.
func (p Process) Run(ctx context.Context) (exitCode int) {
	root := newRootCommand(&options{Process: p})
	root.SetArgs(normalize(p.Args[1:], root))
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errUnsettled):
		return 1
	default:
		fmt.Fprintln(p.Stderr, "keyferry:", strings.Join(strings.Fields(err.Error()), " "))
		return 2
	}
}

func (p Process) isPlugin() bool {
	return filepath.Base(p.Args[0]) == pluginName
}

// program is what the user types to run keyferry.
func (p Process) program() string {
	if p.isPlugin() {
		return "kubectl keyferry"
	}
	return "keyferry"
}

func newRootCommand(o *options) *cobra.Command {
	version := fmt.Sprintf("keyferry %s (%s %s/%s)\n", o.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	var wantsVersion bool
	root := &cobra.Command{
		Use: "keyferry",
		Long: `keyferry keeps Secrets, ConfigMaps and certificates where a cluster needs them.

Without a command it runs the daemon, except as a kubectl plugin, or at a terminal without any argument.`,
		Example: `  # What is pending or blocked?
  keyferry status

  # Why does team-x not have this Secret?
  keyferry explain secret/registry -n platform --to team-x

  # Who could read it?
  keyferry access secret/registry -n platform

  # Has the new value reached every Pod?
  keyferry verify secret/db -n platform

  # Are the annotations in these files right?
  keyferry lint -R -f deploy/

  # What would applying them do?
  keyferry status -f deploy/`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: o.program()},
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if wantsVersion {
				fmt.Fprint(o.Stdout, version)
				return nil
			}
			// Whoever only wants to look around must not start a second daemon, which would write.
			if o.isPlugin() || o.AtTerminal && len(o.Args) == 1 {
				return cmd.Help()
			}
			return o.runDaemon(cmd.Context())
		},
	}
	// cobra's own flag would need a template for this text, and with text/template the linker keeps every method of client-go.
	root.Flags().BoolVar(&wantsVersion, "version", false, "print the version")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	o.addSharedFlags(root.PersistentFlags())
	o.addDaemonFlags(root.Flags())

	printVersion := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  keyferry version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprint(o.Stdout, version) },
	}
	for _, cmd := range []*cobra.Command{newStatusCommand(o), newLintCommand(o), newExplainCommand(o), newAccessCommand(o), newVerifyCommand(o), newRollbackCommand(o), newPruneCommand(o), newAdoptCommand(o), newRotateCACommand(o), printVersion} {
		o.tolerateDaemonFlags(cmd.Flags())
		root.AddCommand(cmd)
	}
	root.AddCommand(newClusterCommand(o), newRunCommand(o))
	return root
}
