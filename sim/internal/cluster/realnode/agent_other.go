//go:build !linux

package realnode

import "errors"

// ServeFiles runs only in a node.
func ServeFiles() error { return errors.ErrUnsupported }
