package cluster

import "syscall"

// childAttributes keeps Ctrl-C from the child, and ends it if its parent dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
