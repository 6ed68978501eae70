//go:build !linux

package supervise

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// adoptOrphans does nothing, since only Linux can. Elsewhere an orphan is followed for as long as it stays in the command's group.
func adoptOrphans() error { return nil }

func groupLives(group int) bool { return syscall.Kill(-group, 0) == nil }

func killGroup(group int) { _ = syscall.Kill(-group, syscall.SIGKILL) }
