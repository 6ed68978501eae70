// Package procs finds the processes of a group or a session.
package procs

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Sharing lists the live processes for which of, such as unix.Getpgid or unix.Getsid, gives id.
func Sharing(of func(pid int) (int, error), id int) (pids []int) {
	var names []string
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if len(names) == 0 {
		listed, _ := exec.Command("ps", "-A", "-o", "pid=").Output()
		names = strings.Fields(string(listed))
	}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if its, _ := of(pid); its == id && !Zombie(pid) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Zombie reports whether a process has ended and is not yet reaped, which in a container it may never be. Only Linux can tell.
func Zombie(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	// The first thread is a zombie also while another one is still exiting, or is calling exec.
	return strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}
