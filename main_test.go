package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	asMain = "KEYFERRY_TEST_AS_MAIN"
	// stampedRelease stands in for the linker's -X flag.
	stampedRelease = "KEYFERRY_TEST_RELEASE"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		release = os.Getenv(stampedRelease)
		main()
	}
	os.Exit(m.Run())
}

// keyferry runs the command in a process of its own, since it sets the process's logger.
func keyferry(t *testing.T, args string) (output string, exitCode int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...)
	cmd.Env = append(os.Environ(), asMain+"=1")
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

func TestBadInputExitsWithOneLineThatNamesIt(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	const closedPort = `{clusters: [{name: c, cluster: {server: "http://127.0.0.1:1"}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}`
	fixture.Equal(t, "error", os.WriteFile(kubeconfig, []byte(closedPort), 0o600), nil)
	t.Setenv("KUBECONFIG", kubeconfig)

	const kong = "status --kong-admin-url=http://127.0.0.1:1 "
	for args, says := range map[string]string{
		"--nope":                                     "--nope; see keyferry --help",
		"stats":                                      `unknown command "stats"`,
		"-v 0 --all status":                          "connection refused",
		"status secret/a":                            "for one object use explain",
		"status -o xml":                              "choose one of [text json yaml]",
		"status -f /absent":                          "/absent",
		"explain":                                    "write secret/NAME or configmap/NAME",
		"explain pod/web":                            "the other kinds are deployment/",
		"verify deployment/web":                      "write secret/NAME or configmap/NAME",
		"verify secret/a --wait=soon":                "--wait",
		"explain secret/a --to=Team":                 "not a legal namespace name",
		"adopt secret/a -n= --yes":                   "the namespace is empty",
		"prune -A -n a":                              "cannot be combined",
		"run now":                                    `unknown command "now"`,
		"--dialects=reflektor":                       `unknown dialect "reflektor"`,
		"--controllers=routes":                       `unknown queue "routes"`,
		"--controllers=dataplane":                    "needs --kong-admin-url",
		"--source-namespaces=team-.*":                `did you mean "team-*"?`,
		"--kong-namespaces=!a":                       `"--kong-namespaces" flag: only excludes`,
		"--namespaces=team-*":                        "plain names and no globs",
		"--namespaces=,":                             "name a namespace",
		"--namespaces=a --controllers=cabundle":      "cannot run with --namespaces",
		"--controllers=serviceaccount":               "needs --attach-pull-secrets",
		"--attach-pull-secrets=registry":             "is not namespace/name",
		"--create-ca":                                "--controllers=*,servingcert",
		"--controllers=servingcert --namespaces=a":   "cert-manager, in --namespaces",
		"--serving-cert-lifetime=90d":                "2160h for 90 days",
		"--cluster-domain=*":                         "such as cluster.local",
		"rotate-ca now":                              `unknown command "now"`,
		"--max-restarts=-1":                          "--max-restarts",
		"--restart-delay=-1s":                        "--restart-delay",
		"--workers=0":                                "--workers",
		"--kube-api-qps=-1":                          "--kube-api-qps",
		"--deletion-delay=-1s":                       "--deletion-delay",
		"--max-deletes=-1":                           "--max-deletes",
		"prune registry":                             "write secret/NAME or configmap/NAME",
		"prune secret/platform/registry":             "give its namespace with -n",
		"prune secret/a --yes secret/b":              "takes one object",
		"prune -n= --yes":                            "the namespace is empty",
		"prune --yes":                                "connection refused",
		"--log-format=xml":                           `"--log-format" flag: choose one of [text json]`,
		"status --kubeconfig=/absent":                "/absent",
		"status --context=absent":                    `"absent"`,
		"status":                                     "connection refused",
		"--metrics-bind-address=127.0.0.1:x":         "--metrics-bind-address",
		"status --kong-admin-url=u:hunter2@kong":     "--kong-admin-url must be",
		kong:                                         "--kong-tag",
		kong + "--kong-tag=a/b":                      "--kong-tag",
		kong + "--kong-tag=t --kong-admin-ca-file=x": "--kong-admin-ca-file",
	} {
		output, code := keyferry(t, args)
		fixture.Equal(t, "exit code of "+args, code, 2)
		fixture.Equal(t, "lines of "+args, strings.Count(output, "\n"), 1)
		fixture.Contains(t, output, says)
		fixture.Lacks(t, output, "hunter2")
	}
}

func TestKubeconfigIsChosenInTheOrderThatHelpGives(t *testing.T) {
	help, _ := keyferry(t, "--help")
	fixture.Contains(t, help, "$KUBECONFIG, else ~/.kube/config")

	// Each file lacks its current context, so the error says which one was read.
	home := t.TempDir()
	write := func(path string) string {
		path = filepath.Join(home, path)
		fixture.Equal(t, "error", os.MkdirAll(filepath.Dir(path), 0o700), nil)
		fixture.Equal(t, "error", os.WriteFile(path, []byte("current-context: from-"+filepath.Base(path)), 0o600), nil)
		return path
	}
	expect := func(args, context string) {
		t.Helper()
		output, _ := keyferry(t, args)
		fixture.Contains(t, output, context)
	}
	write(".kube/config")
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	expect("status", "from-config")
	t.Setenv("KUBECONFIG", write("variable"))
	expect("status", "from-variable")
	expect("status --kubeconfig="+write("flag"), "from-flag")
}

func TestVersionAndHelp(t *testing.T) {
	platform := regexp.QuoteMeta(fmt.Sprintf("(%s %s/%s)", runtime.Version(), runtime.GOOS, runtime.GOARCH))
	for _, test := range []struct{ release, args, pattern string }{
		{release: "v9.8.7", args: "version", pattern: `^keyferry v9\.8\.7 ` + platform + `\n$`},
		{args: "version", pattern: `^keyferry v\d+\.\d+\.\d+-dev ` + platform + `\n$`},
		{release: "v9.8.7", args: "--version", pattern: `^keyferry v9\.8\.7 ` + platform + `\n$`},
		{args: "help", pattern: `(?s)adopt .*completion .*explain .*prune .*run .*status .*verify `},
		{args: "help explain", pattern: `(?s)Examples:.*--to team-x`},
		{args: "completion bash", pattern: `bash completion`},
		{args: "__complete status -o j", pattern: `(?m)^json$`},
		{args: "--help", pattern: `-leader-elect\s`},
		{args: "status -h", pattern: `-all\s`},
	} {
		t.Setenv(stampedRelease, test.release)
		output, code := keyferry(t, test.args)
		fixture.Equal(t, "exit code of "+test.args, code, 0)
		if !regexp.MustCompile(test.pattern).MatchString(output) {
			t.Errorf("keyferry %s printed %q, which does not match %s", test.args, output, test.pattern)
		}
	}
}

func TestDryRunOfMakeDeployRunsNothing(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	output, err := exec.CommandContext(t.Context(), "make", "-n", "deploy", "IMAGE=127.0.0.1:1/keyferry:v1", "SOURCES=platform", "KUBECTL=touch "+ran+" #").CombinedOutput()
	fixture.Equal(t, string(output), err, nil)
	fixture.Contains(t, string(output), "apply -f -")
	_, err = os.Stat(ran)
	fixture.Equal(t, "whether kubectl ran", err == nil, false)
}

// A container's standard input is the null device, and it runs the daemon without any argument.
func TestNullDeviceIsNoTerminal(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	output, code := keyferry(t, "")
	fixture.Equal(t, "exit code", code, 2)
	fixture.Contains(t, output, "no cluster to talk to")
}
