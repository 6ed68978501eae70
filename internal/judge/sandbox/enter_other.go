//go:build !linux

package sandbox

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("only Linux has the namespaces that a sandbox needs")

// Unshare always fails.
func (Layout) Unshare(*syscall.SysProcAttr) error { return errNotLinux }

// Enter always fails.
func (Layout) Enter(int) error { return errNotLinux }
