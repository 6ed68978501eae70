package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// monitor runs every check over and over, each at its own pace.
type monitor struct {
	*checker
	began   time.Time
	cancel  context.CancelFunc
	running sync.WaitGroup
	changed chan struct{}

	mu       sync.Mutex
	outcomes []checkOutcome
	// recovered is the first moment when every check's latest run had passed.
	recovered time.Time
	relapse   error
	// until is when the time to hold was over, and due is closed then.
	until time.Time
	due   chan struct{}
}

type checkOutcome struct {
	err error
	// held counts the passes that began after recovery, and began is when the latest run did.
	held  int
	began time.Time
}

var errUnfinished = errors.New("it had not finished")

func (c *checker) watch(ctx context.Context) *monitor {
	return c.watchWithin(ctx, func(int) time.Duration { return c.limit })
}

// watchWithin takes how long one run of each check may last.
func (c *checker) watchWithin(ctx context.Context, limit func(check int) time.Duration) *monitor {
	m := &monitor{
		checker: c, began: time.Now(), outcomes: make([]checkOutcome, len(c.checks)),
		changed: make(chan struct{}, 1), due: make(chan struct{}),
	}
	ctx, m.cancel = context.WithCancel(ctx)
	for i := range c.checks {
		m.outcomes[i].err = errUnfinished
	}
	for i := range c.checks {
		m.running.Go(func() {
			for {
				began := time.Now()
				err := c.run(ctx, i, limit(i))
				if ctx.Err() != nil {
					m.noteStopped(i, began, err)
					return
				}
				m.note(i, began, err)
				if !m.rest(ctx, i, began) {
					return
				}
			}
		})
	}
	return m
}

// noteStopped is for a run that was cut short. It only explains a check that has no recent outcome, or that was waiting.
func (m *monitor) noteStopped(i int, began time.Time, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outcome := &m.outcomes[i]
	switch {
	case err == nil:
	case errors.Is(outcome.err, errUnfinished):
		outcome.err = err
		m.timeline.Unfinished(i)
	case outcome.err != nil && poll.GaveUp(err):
		outcome.err = err
	case outcome.err == nil && time.Since(began) > m.limit/2:
		m.timeline.Unfinished(i) // Its last pass is stale by now.
	}
}

func (m *monitor) note(i int, began time.Time, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timeline.Check(i, err)
	outcome := &m.outcomes[i]
	outcome.err, outcome.began = err, began
	switch {
	case m.recovered.IsZero() && m.failing() == nil:
		m.recovered = time.Now()
	case !m.recovered.IsZero() && began.After(m.recovered):
		outcome.held++
		if err != nil && m.relapse == nil {
			m.relapse = errors.New(expected(m.checks[i].Name, err.Error()))
		}
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// rest waits after the run of a check that began then, and reports whether ctx is still live.
func (m *monitor) rest(ctx context.Context, i int, began time.Time) bool {
	const costlyPause = 3 * time.Second
	// It grows with the run, so that the checks do not starve a busy machine.
	pause := min(100*time.Millisecond+time.Since(began), 500*time.Millisecond)
	due := m.due
	m.mu.Lock()
	switch {
	case !m.until.IsZero() && !began.Before(m.until):
		due = nil
	case m.checks[i].Costly && m.outcomes[i].err == nil:
		pause = costlyPause
	case m.recovered.IsZero():
		// A run that is failing must not slow the clock of its own budget.
		pause += min(time.Since(m.began)/6, time.Second)
	}
	m.mu.Unlock()
	select {
	case <-time.After(pause):
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (m *monitor) failing() error {
	for i, outcome := range m.outcomes {
		if outcome.err != nil {
			return errors.New(expected(m.checks[i].Name, outcome.err.Error()))
		}
	}
	return nil
}

func (m *monitor) await(ctx context.Context, done func() bool) bool {
	for {
		m.mu.Lock()
		ok := done()
		m.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-m.changed:
		case <-ctx.Done():
			return false
		}
	}
}

// awaitRecovery waits until all checks pass together. If ctx ends first, it stops them and says what failed.
func (m *monitor) awaitRecovery(ctx context.Context) error {
	if m.await(ctx, func() bool { return !m.recovered.IsZero() }) {
		return nil
	}
	m.stop()
	return cmp.Or(m.failing(), errors.New("the checks passed only as the budget ran out"))
}

// showFailures puts the error of each check that was cut short in the timeline. The monitor must have stopped.
func (m *monitor) showFailures() {
	for i, outcome := range m.outcomes {
		if outcome.err != nil && !errors.Is(outcome.err, errUnfinished) {
			m.timeline.Check(i, outcome.err)
		}
	}
}

// hold waits until one check has failed, or each has passed a run that began after the time to hold was over.
// An earlier run may have looked too soon.
func (m *monitor) hold(ctx context.Context, d time.Duration) error {
	holding, cancel := m.platform.clock.Budget(ctx, d)
	defer cancel()
	if !m.await(holding, func() bool { return m.relapse != nil }) {
		m.mu.Lock()
		m.until = time.Now()
		m.mu.Unlock()
		close(m.due)
		m.await(ctx, func() bool { return m.relapse != nil || m.hasHeld() })
	}
	m.stop()
	return m.relapse
}

func (m *monitor) hasHeld() bool {
	for i, outcome := range m.outcomes {
		if outcome.held < max(m.checks[i].Passes, 1) || outcome.began.Before(m.until) {
			return false
		}
	}
	return true
}

// keepFailing reports whether the checks never pass together within d, and one of them has then finished and failed.
func (c *checker) keepFailing(ctx context.Context, d time.Duration) bool {
	const shortest = 500 * time.Millisecond
	// Many checks wait for what the fault holds up. Such a check has failed once it has taken twice as long as it did before the fault.
	m := c.watchWithin(ctx, func(i int) time.Duration { return min(max(d, shortest, 2*c.usual[i]), c.limit) })
	waiting, cancel := c.platform.clock.Budget(ctx, d)
	defer cancel()
	recovered := func() bool { return !m.recovered.IsZero() }
	hasFailed := func(outcome checkOutcome) bool { return outcome.err != nil && !errors.Is(outcome.err, errUnfinished) }
	m.await(waiting, recovered)
	m.await(ctx, func() bool { return recovered() || slices.ContainsFunc(m.outcomes, hasFailed) })
	m.stop()
	return !recovered()
}

// stop ends the checks and returns where each stood.
func (m *monitor) stop() []report.Check {
	m.cancel()
	m.running.Wait()
	results := make([]report.Check, len(m.checks))
	for i, outcome := range m.outcomes {
		results[i] = resultOf(m.checks[i], outcome.err)
	}
	return results
}
