// Package machine names what this machine lacks for a run, which a component would meet as some other error.
package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// MinOpenFiles is enough for the platform process, which holds about 340.
	MinOpenFiles = 512
	minRoom      = 1 << 20
)

// CheckOpenFiles refuses a limit that is too low. Go has already raised the soft one as far as it goes.
func CheckOpenFiles() error {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil && limit.Max < MinOpenFiles {
		return fmt.Errorf("a run needs %d open files, and ulimit -Hn allows %d", MinOpenFiles, limit.Max)
	}
	return nil
}

// CheckWritable refuses a temporary folder that cannot hold a run.
func CheckWritable(dir string) error {
	err := unix.Access(dir, unix.W_OK)
	if err == nil {
		err = CheckRoom(dir)
	}
	if err != nil {
		return fmt.Errorf("the temporary folder %s cannot be written; set TMPDIR to another: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

// CheckRoom fails for a folder whose file system is full. One that does not tell its size passes.
func CheckRoom(dir string) error {
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return nil
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree
	}
	if free*uint64(fs.Bsize) < minRoom {
		return fmt.Errorf("%s: %w", dir, syscall.ENOSPC)
	}
	return nil
}
