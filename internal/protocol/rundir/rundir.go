// Package rundir is the temporary folder of a run. A lock on a file in it tells a live run from a killed one.
package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	prefix   = "relapse-"
	lockName = "relapse.lock"
	// Site is the subfolder that holds all that the remediation is given.
	Site = "site"
	// Variable tells the platform process its folder.
	Variable = "RELAPSE_PLATFORM_FOLDER"
)

// Create makes a folder, and returns it with its held lock. A child that inherits the file holds the lock too.
func Create() (dir string, lock *os.File, err error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", nil, err
	}
	dir, err = os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", nil, err
	}
	lock, err = hold(dir)
	if err != nil {
		return "", nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), os.RemoveAll(dir))
	}
	return dir, lock, nil
}

// hold gives the lock its name only once it is held, so that it is never seen unheld.
func hold(dir string) (*os.File, error) {
	lock, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err := os.Rename(lock.Name(), filepath.Join(dir, lockName)); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Is reports whether relapse made the folder.
func Is(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, lockName))
	return err == nil && strings.HasPrefix(filepath.Base(dir), prefix)
}

// Live reports whether a run may still be using the folder. Another user's counts as live.
func Live(dir string) bool {
	lock, err := os.Open(filepath.Join(dir, lockName))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// All lists the folders of runs in the temporary directory, live or not.
func All() (dirs []string) {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if dir := filepath.Join(os.TempDir(), entry.Name()); entry.IsDir() && Is(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
