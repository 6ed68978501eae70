// Package clock measures a run's time limits, so that neither a busy machine nor a pause makes a good remediation fail.
package clock

import (
	"context"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

const (
	tick = 100 * time.Millisecond
	// A gap this long between two ticks means that the process was stopped, as when a laptop sleeps.
	pauseGap = 2 * time.Second
	// MaxStretch is how many times its length a budget can last.
	MaxStretch = 8
)

// Clock counts two kinds of time. Neither passes while the run is paused. The zero value is ready to use.
type Clock struct {
	mu   sync.Mutex
	last time.Time
	now  reading
	// load is how many threads want each of the machine's cores.
	load   float64
	pauses int
	// pausedAt is how long the process had been awake at the last pause.
	pausedAt time.Duration
}

type reading struct {
	// awake is the time for which the process has been running.
	awake time.Duration
	// budget passes more slowly while the machine is short of CPU.
	budget time.Duration
}

func (c *Clock) read() reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := time.Since(c.last)
	switch {
	case c.last.IsZero():
	case elapsed > pauseGap:
		c.pauses++
		c.pausedAt = c.now.awake
	default:
		c.now.awake += elapsed
		c.now.budget += time.Duration(float64(elapsed) / min(max(c.load, 1), MaxStretch))
	}
	c.last = time.Now()
	return c.now
}

// Follow measures the machine's load until ctx ends. It never asks the platform, which a remediation could slow down.
func (c *Clock) Follow(ctx context.Context) {
	for {
		c.read()
		began := time.Now()
		if !poll.Pause(ctx, tick) {
			return
		}
		// A late tick shows a shortage that the run queue does not, such as a container's CPU limit.
		lateness := float64(time.Since(began)) / float64(tick)
		c.setLoad(max(lateness, runnablePerCore()))
	}
}

func (c *Clock) setLoad(load float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.load = load
}

// Pauses counts the times that the run has been paused.
func (c *Clock) Pauses() int {
	c.read()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses
}

// PausedWithin reports whether the run has been awake for less than d since a pause.
func (c *Clock) PausedWithin(d time.Duration) bool {
	now := c.read()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses > 0 && now.awake-c.pausedAt < d
}

// Starved is how much of the time so far has not counted against a budget.
func (c *Clock) Starved() time.Duration {
	now := c.read()
	return now.awake - now.budget
}

// Excuse extends every budget that is running.
func (c *Clock) Excuse(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now.budget -= d
}

// Budget is context.WithTimeout for work that takes longer on a busy machine.
func (c *Clock) Budget(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	began := c.read()
	return c.until(ctx, func(now reading) time.Duration {
		return min(d-(now.budget-began.budget), MaxStretch*d-(now.awake-began.awake))
	})
}

// Timeout is context.WithTimeout without the time for which the run is paused.
func (c *Clock) Timeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	began := c.read()
	return c.until(ctx, func(now reading) time.Duration { return d - (now.awake - began.awake) })
}

// until ends the context once no time is left. Its cause is then context.DeadlineExceeded.
func (c *Clock) until(ctx context.Context, left func(reading) time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		defer cancel(context.DeadlineExceeded)
		for {
			remaining := left(c.read())
			if remaining <= 0 || !poll.Pause(ctx, min(max(remaining, time.Millisecond), tick)) {
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
