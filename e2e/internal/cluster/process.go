package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a program that runs in the background.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// output is a file without a name. With a pipe, the benchmark would time its own reading too.
	output *os.File
}

// Spawn starts a program and collects its output.
func Spawn(program string, args ...string) (*Process, error) {
	return spawn(nil, program, args...)
}

// lazyGC cuts the processor time that Kubernetes' programs take to start.
const lazyGC = "GOGC=400"

// spawnServer is Spawn for a part of the control plane.
func (c *Cluster) spawnServer(name string, args ...string) (*Process, error) {
	var env []string
	if c.LazyGC {
		env = append(os.Environ(), lazyGC)
	}
	return c.programs.spawn(env, filepath.Join(c.assets, name), args...)
}

func spawn(env []string, program string, args ...string) (*Process, error) {
	output, err := os.CreateTemp("", "keyferry-output-")
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.CommandContext(context.Background(), program, args...), exited: make(chan struct{}), output: output}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = env, output, output, childAttributes()
	if err := errors.Join(os.Remove(output.Name()), p.cmd.Start()); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Wait returns the exit code
		close(p.exited)
	}()
	return p, nil
}

// Output returns what the program has printed, from a byte offset on.
func (p *Process) Output(offset int) string {
	text, err := io.ReadAll(io.NewSectionReader(p.output, int64(offset), math.MaxInt32))
	if err != nil {
		return "cannot read the output: " + err.Error()
	}
	return string(text)
}

// Signal sends a signal, and returns the exit code once the program has ended.
func (p *Process) Signal(signal os.Signal) int {
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	return p.Wait()
}

// Wait returns the exit code once the program has ended.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Pause stops the program until Resume, as a frozen machine would.
func (p *Process) Pause() error {
	return p.cmd.Process.Signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (p *Process) Resume() error {
	return p.cmd.Process.Signal(syscall.SIGCONT)
}

// Kill ends the program at once. It takes a nil Process, for one that never started.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(syscall.SIGKILL)
	}
}

// Await polls until check passes, and gives up when the program ends or after the timeout.
func (p *Process) Await(ctx context.Context, timeout time.Duration, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			output := p.Output(0)
			return fmt.Errorf("%s has ended:\n%s", p.cmd.Path, output[max(0, len(output)-4000):])
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Ports are taken from below the ephemeral range, where an outgoing connection cannot take one first.
var (
	firstPort = rand.Int32N(10_000)
	portsUsed atomic.Int32
)

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(int(20_000+(firstPort+portsUsed.Add(1))%10_000))
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// Follow copies the output to w until ctx ends. It is an error if the program ends first.
func (p *Process) Follow(ctx context.Context, w io.Writer) error {
	for offset := 0; ; {
		n, err := io.WriteString(w, p.Output(offset))
		if offset += n; err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.exited:
			return fmt.Errorf("%s has ended", p.cmd.Path)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
