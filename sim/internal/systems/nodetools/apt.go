package nodetools

import (
	"context"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// AptGet has only clean, which frees nothing since a host has no cache of packages.
func AptGet(_ context.Context, c *hosts.Call) error {
	words := slices.DeleteFunc(slices.Clone(c.Args), func(arg string) bool { return arg == "-y" || arg == "-q" || arg == "-qq" })
	if !slices.Equal(words, []string{"clean"}) {
		return c.Unknown(strings.Join(c.Args, " "))
	}
	if c.User() != "root" {
		return c.Fail(100, "Could not open lock file /var/cache/apt/archives/lock - open (13: Permission denied)")
	}
	return nil
}
