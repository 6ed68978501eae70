// Package procs finds processes by their parent, and tells which have ended.
package procs

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Descendants lists a process's children, their children and so on. Each comes after its parent.
func Descendants(ancestor int) []int {
	children := map[int][]int{}
	for pid, parent := range parents() {
		if pid != ancestor {
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[ancestor]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// parents maps every process to its parent.
func parents() map[int]int {
	entries, _ := os.ReadDir("/proc")
	if len(entries) == 0 {
		return parentsFromPS()
	}
	all := map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The program's name is in brackets, and can itself hold any character: https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		var state string
		var parent int
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent); err == nil {
			all[pid] = parent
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

// Zombie reports whether a process has ended and is not yet reaped, which in a container it may never be. Only Linux can tell.
func Zombie(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	// The first thread is a zombie also while another one is still exiting, or is calling exec.
	return strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}
