package confine

import (
	"os/exec"

	"golang.org/x/sys/unix"
)

// startLimited has to be called on a thread that ends afterwards.
func startLimited(cmd *exec.Cmd) error {
	// A thread shares the process's umask until it asks for its own. A default container refuses that, and has 022 already.
	if unix.Unshare(unix.CLONE_FS) == nil {
		unix.Umask(0o022)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for resource, size := range map[int]uint64{unix.RLIMIT_DATA: 2 << 30, unix.RLIMIT_FSIZE: 256 << 20, unix.RLIMIT_CORE: 0} {
		_ = unix.Prlimit(cmd.Process.Pid, resource, &unix.Rlimit{Cur: size, Max: size}, nil) // It may have ended, or have a lower limit.
	}
	return nil
}
