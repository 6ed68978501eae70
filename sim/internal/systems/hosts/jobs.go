package hosts

import (
	"maps"
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// jobs are the commands that are running for somebody who has logged in. A background job outlives its session.
type jobs struct {
	mu      sync.Mutex
	running map[*wire.HostJob]bool
}

func (j *jobs) begin(host string, args []string) (end func()) {
	job := &wire.HostJob{Host: host, Args: args}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil {
		j.running = map[*wire.HostJob]bool{}
	}
	j.running[job] = true
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.running, job)
	}
}

// Jobs lists the commands that are running for the remediation.
func (f *Fleet) Jobs() []*wire.HostJob {
	f.jobs.mu.Lock()
	defer f.jobs.mu.Unlock()
	return slices.Collect(maps.Keys(f.jobs.running))
}
