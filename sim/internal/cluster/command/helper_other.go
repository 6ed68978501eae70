//go:build !linux

package command

import "os/exec"

func isolate(*exec.Cmd) error { return ErrUnavailable }

// Main is the helper, which only Linux has.
func Main() (status int, err error) { return 0, ErrUnavailable }
