package cluster

import (
	"slices"
	"sync"
	"syscall"
)

// programs is the servers of one cluster, and the daemons and commands that use it.
type programs struct {
	mu       sync.Mutex
	running  []*Process
	isPaused bool
}

// spawn starts a program that is paused with the others.
func (all *programs) spawn(env []string, program string, args ...string) (*Process, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	p, err := spawn(env, program, args...)
	if err != nil {
		return nil, err
	}
	all.running = append(all.running, p)
	if all.isPaused {
		return p, p.Pause()
	}
	return p, nil
}

// Suspend stops one of the cluster's programs until wake is called, whether or not the cluster is paused and resumed meanwhile.
func (c *Cluster) Suspend(p *Process) (wake func() error, err error) {
	all := &c.programs
	all.mu.Lock()
	defer all.mu.Unlock()
	all.running = slices.DeleteFunc(all.running, func(other *Process) bool { return other == p })
	return func() error {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.running = append(all.running, p)
		if all.isPaused {
			return nil
		}
		return p.Resume()
	}, p.Pause()
}

// Pause stops the cluster's programs until Resume, and also those that start meanwhile.
func (c *Cluster) Pause() {
	c.programs.setPaused(true, syscall.SIGSTOP)
}

// Resume undoes Pause.
func (c *Cluster) Resume() {
	c.programs.setPaused(false, syscall.SIGCONT)
}

func (all *programs) setPaused(isPaused bool, signal syscall.Signal) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.isPaused = isPaused
	// Only a program that has ended cannot be signalled.
	all.running = slices.DeleteFunc(all.running, func(p *Process) bool { return p.cmd.Process.Signal(signal) != nil })
}
