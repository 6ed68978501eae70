//go:build !linux

package controlplane

import "errors"

// Upstream fails, since Kubernetes publishes its servers only for Linux.
func Upstream(string, []string) (status int, err error) {
	return 0, errors.New("upstream's control plane runs only on Linux")
}
