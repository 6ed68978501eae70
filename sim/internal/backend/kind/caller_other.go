//go:build !linux

package kind

import "errors"

// Caller runs only in a node.
func Caller() error { return errors.ErrUnsupported }
