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

// rest is the pause between two runs of a check. It grows with the run, so that the checks do not starve a busy machine.
func rest(took time.Duration) time.Duration {
	return min(100*time.Millisecond+took, 500*time.Millisecond)
}

func expected(name, seen string) string { return "expected that " + name + ", but saw: " + seen }

// monitor runs every check over and over, each at its own pace.
type monitor struct {
	checks  []Check
	tell    func(check int, err error)
	limit   time.Duration
	began   time.Time
	cancel  context.CancelFunc
	running sync.WaitGroup
	changed chan struct{}

	mu       sync.Mutex
	outcomes []outcome
	// recovered is the first moment when every check's latest run had passed.
	recovered time.Time
	relapse   error
	// until is when holding may end.
	until time.Time
}

type outcome struct {
	err error
	// held counts the passes that began after recovery, and began is when the latest run did.
	held  int
	began time.Time
}

var errUnfinished = errors.New("it had not finished")

func (r *run) watch(ctx context.Context) *monitor {
	checks, p, limit := r.Checks, r.platform, r.limits.recover
	m := &monitor{checks: checks, tell: r.tellCheck, limit: limit, began: time.Now(), changed: make(chan struct{}, 1), outcomes: make([]outcome, len(checks))}
	ctx, m.cancel = context.WithCancel(ctx)
	for i := range checks {
		m.outcomes[i].err = errUnfinished
	}
	for i, check := range checks {
		m.running.Go(func() {
			for live := true; live; live = ctx.Err() == nil {
				began := time.Now()
				err := check.Run.within(ctx, limit, p)
				m.note(i, began, err, ctx.Err() != nil)
				poll.Pause(ctx, m.pause(began))
			}
		})
	}
	return m
}

func (m *monitor) note(i int, began time.Time, err error, cutShort bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &m.outcomes[i]
	if cutShort {
		// A run that was stopped only explains a check that has never finished.
		if errors.Is(o.err, errUnfinished) && err != nil {
			o.err = err
			m.tell(i, errUnfinished)
		} else if o.err == nil && err != nil && time.Since(began) > m.limit/2 {
			m.tell(i, errUnfinished) // Its last pass is stale by now.
		}
		return
	}
	m.tell(i, err)
	if o.err, o.began = err, began; m.recovered.IsZero() && m.failing() == nil {
		m.recovered = time.Now()
	} else if !m.recovered.IsZero() && began.After(m.recovered) {
		if o.held++; err != nil && m.relapse == nil {
			m.relapse = errors.New(expected(m.checks[i].Name, err.Error()))
		}
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// pause is the wait after the run of a check that began then.
func (m *monitor) pause(began time.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := rest(time.Since(began))
	switch {
	case m.recovered.IsZero():
		// It grows, so that a run that is failing does not slow the clock of its own budget.
		return pause + min(time.Since(m.began)/6, time.Second)
	case began.Before(m.until):
		return min(pause, time.Until(m.until))
	}
	return pause
}

func (m *monitor) failing() error {
	for i, o := range m.outcomes {
		if o.err != nil {
			return errors.New(expected(m.checks[i].Name, o.err.Error()))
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

// hold waits until one check has failed, or each has passed a run that began after until. An earlier run may have looked too soon.
func (m *monitor) hold(ctx context.Context, until time.Time) error {
	m.mu.Lock()
	m.until = until
	m.mu.Unlock()
	m.await(ctx, func() bool {
		for i, o := range m.outcomes {
			if o.held < max(m.checks[i].Passes, 1) || o.began.Before(until) {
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
	for i, o := range m.outcomes {
		if results[i] = (report.Check{Name: m.checks[i].Name, Passed: o.err == nil}); o.err != nil {
			results[i].Seen = o.err.Error()
		}
	}
	return results
}
