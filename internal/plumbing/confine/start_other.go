//go:build !linux

package confine

import "fmt"

// Start always fails.
func (Policy) Start(Observer, func() error) error {
	return fmt.Errorf("%w: only Linux has Landlock and seccomp", ErrUnavailable)
}
