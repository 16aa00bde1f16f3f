package cli

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/testing/fixture"
	kfsync "github.com/keyferry/keyferry/sync"
)

func newTestCommand() *cobra.Command {
	return newRootCommand(&options{Process: Process{Args: []string{"keyferry"}}})
}

func TestFlagsAreDocumentedWithTheirDefaults(t *testing.T) {
	documented := fixture.Map{}
	for _, row := range fixture.Literals(t, "../../docs/flags.md", "(?m)^\\| (?:`-\\w`, )?`--?([a-z-]+` \\|[^|]*)\\|", "") {
		name, initial, _ := strings.Cut(row, "` |")
		documented[name] = strings.Trim(initial, " `")
	}
	actual := fixture.Map{}
	allFlagsOf(newTestCommand()).VisitAll(func(f *pflag.Flag) {
		actual[f.Name] = strings.TrimPrefix(f.DefValue, "[]")
		if actual[f.Name] != "" {
			fixture.Equal(t, "error for the default of "+f.Name, f.Value.Set(f.DefValue), nil)
		}
	})
	delete(actual, "help")
	delete(actual, "version")
	fixture.Equal(t, "flags", documented, actual)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range newTestCommand().Commands() {
		fixture.Contains(t, cmd.Example, "keyferry "+cmd.Name())
	}
}

func TestReleasedSpellingsAndKubectlsHabits(t *testing.T) {
	for args, want := range (fixture.Map{
		"-kubeconfig x -leader-elect -v=2":    "--kubeconfig x --leader-elect --v=2",
		"status -all --n a --o=json -h":       "status --all --namespace a --output=json --help",
		"-A --all -ojson status":              "status --all-namespaces --all -ojson",
		"-n status --yes prune secret/status": "prune --namespace status --yes secret/status",
		"--kong-tag -all -f - status":         "status --kong-tag -all --filename -",
		"status -- -all":                      "status -- -all",
		"status --namespace":                  "status --namespace",
	}) {
		fixture.Equal(t, args, strings.Join(normalize(strings.Fields(args), newTestCommand()), " "), want)
	}
}

func TestDaemonStartsOnlyWhereItIsMeantTo(t *testing.T) {
	// The daemon ends at once, and reaches no cluster.
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	defer klog.ClearLogger()
	const daemon = "no cluster to talk to"
	for _, test := range []struct {
		args       string
		atTerminal bool
		prints     string
	}{
		{"keyferry", false, daemon},
		{"keyferry", true, "Available Commands"},
		{"keyferry --leader-elect", true, daemon},
		{"keyferry run", true, daemon},
		{"/usr/local/bin/kubectl-keyferry", false, "kubectl keyferry [command]"},
		{"kubectl-keyferry --context=prod", false, "kubectl keyferry [command]"},
		{"kubectl-keyferry run", false, daemon},
	} {
		var output strings.Builder
		Process{Args: strings.Fields(test.args), AtTerminal: test.atTerminal, Stdout: &output, Stderr: &output}.Run(t.Context())
		fixture.Contains(t, output.String(), test.prints)
	}
}

func TestWhichQueuesAndDialectsRun(t *testing.T) {
	for args, want := range map[string]string{
		"--v=0":                     "replication propagation injection routecert",
		"--controllers=*":           "replication propagation injection routecert",
		"--controllers=*,CABundle":  "replication propagation injection routecert cabundle",
		"--controllers=":            "replication propagation injection routecert",
		"--attach-pull-secrets=a/b": "replication propagation injection routecert serviceaccount",
		"--controllers=cabundle":    "cabundle",
	} {
		o, err := parseDaemonArgs([]string{"run", args, "-dialects", "default,reflector"})
		fixture.Equal(t, "error", err, nil)
		fixture.Equal(t, args, strings.Join(slices.DeleteFunc(slices.Clone(kfsync.Queues()), func(queue string) bool { return !kfsync.Runs(&o.config, queue) }), " "), want)
		fixture.Equal(t, "dialects", o.config.Dialects.String(), "replikator,syn,cert-utils,crossplane,reflector")
	}
}

func TestWarningsHaveTheirLevelInJSON(t *testing.T) {
	var log strings.Builder
	configureLogging(jsonFormat, 0, &log)
	defer klog.ClearLogger()
	logger := klog.Background().WithValues("queue", "replication")
	logger.Info("Warning")
	logger.Info("Wrote")
	fixture.Contains(t, log.String(), `"level":"WARN","msg":"Warning"`, `"level":"INFO","msg":"Wrote"`)
}
