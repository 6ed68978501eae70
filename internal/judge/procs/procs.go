// Package procs finds processes by their parent.
package procs

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/prometheus/procfs"
)

// Descendants lists a process's children, their children and so on. Each comes after its parent.
func Descendants(ancestor int) []int {
	children := childrenOf(ancestor)
	found := children[ancestor]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// childrenOf maps every process to its children. The ancestor is nobody's child, so that a reused id cannot make a circle.
func childrenOf(ancestor int) map[int][]int {
	children := map[int][]int{}
	for pid, parent := range parents() {
		if pid != ancestor {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

// parents maps every process to its parent.
func parents() map[int]int {
	processes, _ := procfs.AllProcs()
	if len(processes) == 0 {
		return parentsFromPS()
	}
	all := map[int]int{}
	for _, process := range processes {
		// A process can end before it is read.
		if stat, err := process.Stat(); err == nil {
			all[process.PID] = stat.PPID
		}
	}
	return all
}

// parentsFromPS serves macOS, which has no /proc.
func parentsFromPS() map[int]int {
	listed, _ := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	all := map[int]int{}
	for line := range strings.Lines(string(listed)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			all[pid] = parent
		}
	}
	return all
}
