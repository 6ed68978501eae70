package embedded

import (
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

// componentLog has the running replicas of one component, oldest first, and gives each of them the output of their process.
type componentLog struct {
	mu       sync.Mutex
	replicas []*replica
	// recent goes back to the boot, for the replicas that stand for the first process.
	recent *tailbuf.Buffer
}

func (l *componentLog) running() []*replica {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.replicas)
}

func (l *componentLog) add(r *replica) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.joined.IsZero() {
		r.write([]byte(l.recent.String()))
	}
	l.replicas = append(l.replicas, r)
}

func (l *componentLog) remove(r *replica) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replicas = slices.DeleteFunc(l.replicas, func(other *replica) bool { return other == r })
}

// write leaves out the replicas that have other flags than the process, since its words are not about them.
func (l *componentLog) write(from *settings, output []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.recent.Write(output) // It takes everything.
	for _, r := range l.replicas {
		if slices.Equal(r.settings.flags, from.flags) {
			r.write(output)
		}
	}
}

// processLog is the output of a process.
type processLog struct {
	plane *plane
	child *process
}

func (l processLog) Write(output []byte) (int, error) {
	for component, settings := range l.child.settings {
		l.plane.logs[component].write(settings, l.child.linesOf(component, output))
	}
	return l.child.lastWords.Write(output)
}
