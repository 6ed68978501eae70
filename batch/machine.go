package batch

import (
	"runtime"
	"slices"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// parallel is how many runs are done at once.
func (b *Batch) parallel() strictyaml.Count {
	// A receiver of alerts has one port.
	if len(b.jobs) <= 1 || b.jobs[0].AlertWebhook != "" {
		return 1
	}
	if b.Parallel > 0 {
		return b.Parallel
	}
	onKind := slices.ContainsFunc(b.jobs, func(j Job) bool { return j.Backend == harness.Kind })
	return strictyaml.Count(fittingParallel(onKind))
}

// fittingParallel is how many runs this machine, or the container that relapse is in, has room for.
func fittingParallel(onKind bool) int {
	memory := uint64(0)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := provider(); err == nil && (memory == 0 || limit < memory) {
			memory = limit
		}
	}
	return fit(onKind, runtime.GOMAXPROCS(0), memory, engine.InotifyInstances())
}

// fit leaves about a third over what a run was measured to need. An embedded run keeps about two thirds of a core busy.
func fit(onKind bool, cores int, memory uint64, inotify int) int {
	runs := min(cores*3/2, int(memory>>30))
	if onKind {
		runs = min(cores/2, int(memory>>32))
	}
	if onKind && inotify > 0 {
		// Ubuntu has 128 of these, and a desktop takes some.
		const forEachCluster = 64
		runs = min(runs, inotify/forEachCluster)
	}
	return max(runs, 1)
}
