package harness

import (
	"context"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// tryCheck runs a check for a person to see. Two runs of one check never overlap, since a check can have state.
func (r *run) tryCheck(ctx context.Context, i int) {
	r.turns[i].Lock()
	defer r.turns[i].Unlock()
	if err := r.Checks[i].Run.within(ctx, r.limits.recover/2, r.platform); ctx.Err() == nil {
		r.tellCheck(i, err)
	}
}

// showChecks keeps the checks running for a live page, until the function that it returns is called.
func (r *run) showChecks(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	for i := range r.Checks {
		all.Go(func() {
			for live := r.hooks.Watch != nil && !r.Daemon; live; live = poll.Pause(ctx, time.Second) {
				r.tryCheck(ctx, i)
			}
		})
	}
	return func() { cancel(); all.Wait() }
}

func (r *run) console() trace.Console {
	c := trace.Console{Config: r.remediationConfig(), Symptom: r.redactor().Text(r.result.Symptom), Truth: r.facts.expected}
	c.Check = func(ctx context.Context) []report.Track {
		var all sync.WaitGroup
		for i := range r.Checks {
			all.Go(func() { r.tryCheck(ctx, i) })
		}
		all.Wait()
		return r.storySoFar().Checks
	}
	return c
}

// before lets a presenter talk.
func (r *run) before(ctx context.Context, phase string) error {
	if r.hooks.Before == nil || phase == "boot" || phase == "steady" {
		return nil
	}
	if phase == "remediate" {
		defer r.showChecks(ctx)()
	}
	defer func(began time.Time) { r.began = r.began.Add(time.Since(began)) }(time.Now())
	return r.hooks.Before(ctx, phase, r.console())
}
