//go:build !linux

package kind

import "errors"

// Agent runs only in a node.
func Agent() error { return errors.ErrUnsupported }
