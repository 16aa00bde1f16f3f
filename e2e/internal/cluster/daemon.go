package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// defaultBinary is where make build puts keyferry.
const defaultBinary = "bin/keyferry"

// Daemon is a running keyferry.
type Daemon struct {
	*Process
	MetricsAddress, ProbeAddress string
}

// WithBinary returns the same access for a release of keyferry.
func (a Access) WithBinary(path string) Access {
	a.binary = path
	return a.WithFlags(SingleTeam)
}

// WithFlags returns the same access with these flags in place of the usual ones.
func (a Access) WithFlags(flags ...string) Access {
	a.flags = flags
	return a
}

// WithEnv returns the same access for a daemon that also has this variable, given as NAME=value.
func (a Access) WithEnv(variable string) Access {
	a.env = append(os.Environ(), variable)
	return a
}

// StartDaemon runs keyferry with this access, and waits until it is ready.
func (a Access) StartDaemon(ctx context.Context, args ...string) (*Daemon, error) {
	d, err := a.SpawnDaemon(args...)
	if err != nil {
		return nil, err
	}
	if err := d.Await(ctx, startTimeout, func() error { return d.Probe(ctx, "/readyz") }); err != nil {
		d.Kill()
		return nil, err
	}
	return d, nil
}

// SpawnDaemon is StartDaemon without the wait.
func (a Access) SpawnDaemon(args ...string) (d *Daemon, err error) {
	d = &Daemon{MetricsAddress: FreeAddress(), ProbeAddress: FreeAddress()}
	d.Process, err = a.programs.spawn(a.env, a.binary, slices.Concat([]string{
		"--kubeconfig=" + a.Kubeconfig, "--metrics-bind-address=" + d.MetricsAddress, "--health-probe-bind-address=" + d.ProbeAddress,
	}, a.flags, args)...)
	return d, err
}

// SpawnCommand is Run in the background.
func (a Access) SpawnCommand(command string, args ...string) (*Process, error) {
	return a.programs.spawn(nil, a.binary, slices.Concat([]string{command, "--kubeconfig=" + a.Kubeconfig}, a.flags, args)...)
}

// Result is what a command printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a command of keyferry, such as status, with this access.
func (a Access) Run(ctx context.Context, command string, args ...string) (Result, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, a.binary, slices.Concat([]string{command, "--kubeconfig=" + a.Kubeconfig}, a.flags, args)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{}, err
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}, nil
}

// Stop ends the daemon as a kubelet would, and expects it to exit with 0.
func (d *Daemon) Stop() error {
	if code := d.Signal(syscall.SIGTERM); code != 0 {
		return fmt.Errorf("keyferry exited with %d", code)
	}
	return nil
}

// Probe asks /healthz or /readyz.
func (d *Daemon) Probe(ctx context.Context, path string) error {
	_, err := Get(ctx, "http://"+d.ProbeAddress+path)
	return err
}

// Metrics scrapes the daemon.
func (d *Daemon) Metrics(ctx context.Context) (string, error) {
	return Get(ctx, "http://"+d.MetricsAddress+"/metrics")
}

// Sum adds up the series whose name and labels match the pattern from their start.
func (d *Daemon) Sum(ctx context.Context, pattern string) (float64, error) {
	text, err := d.Metrics(ctx)
	var sum float64
	for _, series := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllStringSubmatch(text, -1) {
		value, parseErr := strconv.ParseFloat(series[1], 64)
		sum, err = sum+value, errors.Join(err, parseErr)
	}
	return sum, err
}

// Idle waits until every queue has started and has nothing left to do.
func (d *Daemon) Idle(ctx context.Context) error {
	last := -1.0
	return d.Await(ctx, 10*time.Minute, func() error {
		time.Sleep(250 * time.Millisecond)
		added, err := d.Sum(ctx, "workqueue_adds_total")
		done, doneErr := d.Sum(ctx, "workqueue_work_duration_seconds_count")
		previous := last
		last = added
		if err == nil && doneErr == nil && added == done && added == previous {
			return nil
		}
		return errors.Join(err, doneErr, errors.New("the queues are busy"))
	})
}

// Get returns a page, and an error with its text unless the status is 200.
func Get(ctx context.Context, url string) (string, error) {
	return send(ctx, http.MethodGet, url, nil)
}

func send(ctx context.Context, method, url string, content io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, content)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}
