package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

var (
	errExited         = errors.New("the daemon exited")
	errNothingToAwait = errors.New("there is nothing more to wait for")
)

// attend stands in for the exit of a remediation that has none. It returns when recovery has held with nothing left
// untidy, when a person has been called, or when harm is done. A recovery that is lost before then is work in progress.
func (r *run) attend(ctx context.Context) error {
	if r.facts.control {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	waiting, stop := context.WithCancelCause(limited)
	defer stop(nil)
	r.background.Go(func() {
		for poll.Pause(waiting, findingsInterval) {
			select {
			case <-r.remediation.Exited:
				stop(errExited)
			default:
				if r.guard.harmed() || (facts{expected: r.facts.expected, findings: r.collectFindings()}).handedOver() {
					stop(errNothingToAwait)
				}
			}
		}
	})
	var failing, lost error
	for waiting.Err() == nil {
		r.checks = r.watch(waiting)
		if failing = r.checks.awaitRecovery(waiting); failing != nil {
			break
		}
		if lost = r.checks.hold(waiting, time.Now().Add(r.Hold)); lost == nil && waiting.Err() == nil && r.guard.tidy(waiting) {
			r.recoveredAt = r.checks.recovered
			return nil
		}
	}
	switch cause := context.Cause(waiting); {
	case !errors.Is(cause, context.DeadlineExceeded):
		r.checks = nil
		return ctx.Err()
	case lost != nil:
		r.facts.relapsed = "after recovering, " + lost.Error()
	case failing != nil:
		r.facts.notRecovered = fmt.Sprintf("after %s, %v", r.Timeout, failing)
	default:
		return nil // Recovery came with the deadline. The next phases judge it.
	}
	return errSettled
}
