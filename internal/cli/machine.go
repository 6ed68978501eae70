package cli

import (
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/relapse-harness/relapse/harness"
)

// fittingParallel is how many runs this machine, or the container that relapse is in, has room for.
func fittingParallel(backend harness.Backend) int {
	memory := uint64(0)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := provider(); err == nil && (memory == 0 || limit < memory) {
			memory = limit
		}
	}
	return fit(backend, runtime.GOMAXPROCS(0), memory)
}

// fit leaves about a third over what a run was measured to need.
func fit(backend harness.Backend, cores int, memory uint64) int {
	runs := min(cores, int(memory>>30))
	if backend == harness.Kind {
		runs = min(cores/2, int(memory>>32))
	}
	return max(runs, 1)
}
