package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/timeline"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// expected is a reason, so it leaves the details of what was seen to the list of checks.
func expected(name, seen string) string {
	sentence, _ := text.CutDetail(seen)
	return "expected that " + name + ", but saw: " + sentence
}

// checker runs a scenario's checks. Two runs of one check never overlap, since a check can have state.
type checker struct {
	checks   []Check
	turns    []sync.Mutex
	platform *Platform
	timeline *timeline.Recorder
	// limit is how long one run of a check may take.
	limit time.Duration
	// usual is how long each check took to pass before the fault.
	usual []time.Duration
}

func newChecker(checks []Check, p *Platform, recorder *timeline.Recorder, limit time.Duration) *checker {
	return &checker{
		checks: checks, platform: p, timeline: recorder, limit: limit,
		turns: make([]sync.Mutex, len(checks)), usual: make([]time.Duration, len(checks)),
	}
}

func (c *checker) run(ctx context.Context, i int, limit time.Duration) error {
	c.turns[i].Lock()
	defer c.turns[i].Unlock()
	return c.checks[i].Run.within(ctx, limit, c.platform)
}

// eachPassesOnce lets each check run to its end, so that none leaves work half done for the fault to meet.
func (c *checker) eachPassesOnce(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, check := range c.checks {
		group.Go(func() error {
			ctx, end := poll.Begin(ctx, "the check that "+check.Name)
			defer end()
			err := poll.Until(ctx, func(ctx context.Context) error {
				began := time.Now()
				defer func() { c.usual[i] = time.Since(began) }()
				return c.run(ctx, i, c.limit)
			})
			c.timeline.Check(i, err)
			if err != nil {
				return errors.New("before any fault, " + expected(check.Name, err.Error()))
			}
			return nil
		})
	}
	return group.Wait()
}

// probe runs every check once, for the report and not for the verdict.
func (c *checker) probe(ctx context.Context, limit time.Duration) []report.Check {
	results := make([]report.Check, len(c.checks))
	var all sync.WaitGroup
	for i, check := range c.checks {
		all.Go(func() { results[i] = resultOf(check, c.runForShow(ctx, i, limit)) })
	}
	all.Wait()
	return results
}

func resultOf(check Check, err error) report.Check {
	if err != nil {
		return report.Check{Name: check.Name, Seen: err.Error()}
	}
	return report.Check{Name: check.Name, Passed: true}
}

func (c *checker) runForShow(ctx context.Context, i int, limit time.Duration) error {
	err := c.run(ctx, i, limit)
	if ctx.Err() == nil {
		c.timeline.Check(i, err)
	}
	return err
}

// runOnce runs every check for a person who has asked.
func (c *checker) runOnce(ctx context.Context) []report.Track {
	c.probe(ctx, c.limit/2)
	return c.timeline.SoFar().Checks
}

// show keeps the checks running, until the function that it returns is called.
func (c *checker) show(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	for i := range c.checks {
		all.Go(func() {
			for ctx.Err() == nil {
				_ = c.runForShow(ctx, i, c.limit/2)
				poll.Pause(ctx, time.Second)
			}
		})
	}
	return func() {
		cancel()
		all.Wait()
	}
}
