package vcenter

import (
	"sync"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

const (
	overloaded        = "Too many outstanding operations"
	overloadedMessage = "A general system error occurred: " + overloaded
)

// queue counts outstanding operations.
type queue struct {
	mu               sync.Mutex
	taken, abandoned int
	// epoch tells a slot from before the last restart.
	epoch int
}

type slot struct {
	queue *queue
	epoch int
}

func (q *queue) take() (slot, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.taken >= fixture.TaskCapacity {
		return slot{}, false
	}
	q.taken++
	return slot{q, q.epoch}, true
}

func (s slot) release() { s.end(func() { s.queue.taken-- }) }

// abandon leaves the slot taken until vpxd restarts.
func (s slot) abandon() { s.end(func() { s.queue.abandoned++ }) }

func (s slot) end(account func()) {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	if s.epoch == s.queue.epoch {
		account()
	}
}

func (q *queue) reset() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.taken, q.abandoned = 0, 0
	q.epoch++
}

func (q *queue) depth() (taken, abandoned int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.taken, q.abandoned
}
