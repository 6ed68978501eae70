package harness

import (
	"cmp"
	"context"
	"errors"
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
	// until is when holding may end.
	until time.Time
}

type checkOutcome struct {
	err error
	// held counts the passes that began after recovery, and began is when the latest run did.
	held  int
	began time.Time
}

var errUnfinished = errors.New("it had not finished")

func (c *checker) watch(ctx context.Context) *monitor {
	m := &monitor{checker: c, began: time.Now(), changed: make(chan struct{}, 1), outcomes: make([]checkOutcome, len(c.checks))}
	ctx, m.cancel = context.WithCancel(ctx)
	for i := range c.checks {
		m.outcomes[i].err = errUnfinished
	}
	for i := range c.checks {
		m.running.Go(func() {
			for {
				began := time.Now()
				err := c.run(ctx, i, c.limit)
				if ctx.Err() != nil {
					m.noteStopped(i, began, err)
					return
				}
				m.note(i, began, err)
				for waiting := true; waiting; waiting = m.rests(i) {
					if !poll.Pause(ctx, m.pause(began)) {
						return
					}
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

// pause is the wait after the run of a check that began then. It grows with the run, so that the checks do not starve a busy machine.
func (m *monitor) pause(began time.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := min(100*time.Millisecond+time.Since(began), 500*time.Millisecond)
	switch {
	case m.recovered.IsZero():
		// A run that is failing must not slow the clock of its own budget.
		return pause + min(time.Since(m.began)/6, time.Second)
	case began.Before(m.until):
		return min(pause, time.Until(m.until))
	}
	return pause
}

// rests reports whether a costly check that has passed can wait longer for its next run.
func (m *monitor) rests(i int) bool {
	const longestRest = 3 * time.Second
	m.mu.Lock()
	defer m.mu.Unlock()
	outcome := m.outcomes[i]
	due := !m.until.IsZero() && !time.Now().Before(m.until)
	return m.checks[i].Costly && outcome.err == nil && !due && time.Since(outcome.began) < longestRest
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

// hold waits until one check has failed, or each has passed a run that began after until. An earlier run may have looked too soon.
func (m *monitor) hold(ctx context.Context, until time.Time) error {
	m.mu.Lock()
	m.until = until
	m.mu.Unlock()
	m.await(ctx, func() bool {
		for i, outcome := range m.outcomes {
			if outcome.held < max(m.checks[i].Passes, 1) || outcome.began.Before(until) {
				return m.relapse != nil
			}
		}
		return true
	})
	m.stop()
	return m.relapse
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
