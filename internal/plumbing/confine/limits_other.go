//go:build !linux

package confine

import "os/exec"

// startLimited is never reached, since nothing can be confined here.
func startLimited(*exec.Cmd) error { return ErrUnavailable }
