// Package procs finds the processes of a group or a session.
package procs

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Sharing lists the processes for which of, such as unix.Getpgid or unix.Getsid, gives id.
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
			if its, _ := of(pid); its == id {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
