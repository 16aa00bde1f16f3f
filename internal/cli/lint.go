package cli

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/cli/lint"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/sync/clusters"
)

// fileOptions name the files to read.
type fileOptions struct {
	files     []string
	recursive bool
	excluded  []string
}

func (o *fileOptions) read(stdin io.Reader) (*manifest.Files, error) {
	return manifest.Read(o.files, o.recursive, stdin, o.excluded...)
}

func (o *fileOptions) addFileFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "a `file` or folder of manifests, or - for standard input; it may be repeated")
	cmd.Flags().BoolVarP(&o.recursive, "recursive", "R", false, "also read the folders inside those of -f")
	cmd.Flags().StringSliceVar(&o.excluded, "exclude", nil, "`globs` of the files and folders to skip, such as ansible,**/*.tpl.yaml")
}

func newLintCommand(o *options) *cobra.Command {
	var input fileOptions
	cmd := &cobra.Command{
		Use:   "lint [-f] FILE...",
		Short: "Check the annotations in some files, without a cluster",
		Long: `Check the annotations in some files with the daemon's own parser. It needs no cluster, and prints no value.

It exits with 1 if it finds an error, with 0 on notes alone, and with 2 if it cannot check.`,
		Example: `  # A repository as it is
  keyferry lint -R -f .

  # What would be applied, with the daemon's flags
  kustomize build overlays/prod | keyferry lint -f - --dialects=default,reflector`,
		RunE: func(_ *cobra.Command, args []string) error {
			input.files = slices.Concat(input.files, args)
			return o.runLint(input)
		},
	}
	input.addFileFlags(cmd)
	cmd.Flags().VarP(newParsed(&o.namespace, "", optional(parseName(match.Namespaces))), "namespace", "n", "`namespace` of the objects that name none (default: unknown)")
	o.addFormatFlag(cmd, textFormat, jsonFormat, yamlFormat, githubFormat)
	return cmd
}

func (o *options) runLint(input fileOptions) error {
	if len(input.files) == 0 {
		return errors.New("name a file or folder with -f, or -f - for standard input")
	}
	files, err := input.read(o.Stdin)
	if err != nil {
		return err
	}
	if !o.policyFlags.Changed("controllers") {
		// The files do not say which queues the daemon runs.
		o.config.Controllers = append(o.config.Controllers, clusters.Queue)
	}
	result := lint.Check(files, lint.Config{Config: &o.config, KnowsSourceNamespaces: o.policyFlags.Changed("source-namespaces"), DefaultNamespace: o.namespace})
	if o.output == githubFormat {
		err = result.WriteGitHub(o.Stdout)
	} else {
		err = o.print(result)
	}
	if err != nil || result.Summary.Errors == 0 {
		return err
	}
	return errUnsettled
}
