package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// A standby is a run that goes as far as persist unseen, and waits there for its turn.

// standbyLimit is how long a platform waits before a new one takes its place, since its logs grow and its fault ages.
const standbyLimit = 10 * time.Minute

// errNoTurn is the end of a standby that was cancelled before its turn, and so has no verdict.
var errNoTurn = errors.New("the run ended before its turn")

// standBy does the attempt's run, of which nothing is shown until turn closes.
func (a attempt) standBy(ctx context.Context, turn <-chan struct{}) (run report.Run, err error) {
	var begun, stale bool
	decided := make(chan struct{})
	a.job.Hooks.Ready = func(running context.Context) error {
		select {
		case <-decided:
			return ctx.Err()
		case <-running.Done():
		case <-time.After(standbyLimit):
		}
		stale = true
		return context.Canceled
	}
	go func() {
		defer close(decided)
		select {
		case <-turn:
			a.begin(ctx)
			begun = ctx.Err() == nil
		case <-ctx.Done():
		}
	}()
	for stale = true; stale && ctx.Err() == nil; {
		stale = false
		a.screen.forget()
		run, err = a.judge(ctx)
	}
	<-decided
	if !begun || run.Verdict == "" && err == nil {
		return run, errNoTurn
	}
	return run, err
}

// runInTurn does the jobs one after another. Each boots while the one before it is being treated, so that nobody waits for that.
func (b *Batch) runInTurn(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var all sync.WaitGroup
	errs := make([]error, len(b.jobs))
	turn := make(chan struct{})
	close(turn)
	for i := range b.jobs {
		a, own, next, treated := b.newAttempt(i), turn, make(chan struct{}), make(chan struct{})
		before, announce := a.job.Hooks.Before, sync.OnceFunc(func() { close(treated) })
		a.job.Hooks.Before = func(ctx context.Context, phase string, c harness.Console) error {
			if phase == "remediate" {
				announce()
			}
			if before == nil {
				return nil
			}
			return before(ctx, phase, c)
		}
		all.Go(func() {
			defer close(next)
			defer announce()
			run, err := a.standBy(ctx, own)
			if err == nil {
				err = a.publish(run)
			}
			if err != nil && !errors.Is(err, errNoTurn) {
				errs[i] = err
				cancel(err)
			}
		})
		<-treated
		turn = next
	}
	all.Wait()
	return errors.Join(errs...)
}
