package cluster

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// ticksPerSecond is the unit of the times in /proc.
const ticksPerSecond = 100

// PeakMiB is the most memory that the running program has had resident. It needs Linux.
func (p *Process) PeakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(peak, &kib)
	return kib / 1024, err
}

// LastPeakMiB reads PeakMiB until the program ends. The peak that the kernel reports afterwards would include that of its parent.
func (p *Process) LastPeakMiB() (last float64) {
	for {
		peak, err := p.PeakMiB()
		if err != nil {
			return last
		}
		last = peak
		time.Sleep(5 * time.Millisecond)
	}
}

// CPUSeconds is the processor time that the running program has used. It needs Linux.
func (p *Process) CPUSeconds() (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:], " "), &user, &system)
	return (user + system) / ticksPerSecond, err
}

// TotalCPUSeconds is CPUSeconds for a program that has ended.
func (p *Process) TotalCPUSeconds() float64 {
	return (p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()).Seconds()
}
