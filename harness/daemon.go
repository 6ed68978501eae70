package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// attend stands in for the exit of a remediation that has none. It returns when recovery has held with nothing left
// untidy, when a person has been called, or when harm is done. A recovery that is lost before then is work in progress.
func (r *run) attend(ctx context.Context) error {
	if r.control() {
		return nil
	}
	t := r.treatment
	limited, cancel := r.platform.clock.Timeout(ctx, r.Timeout)
	defer cancel()
	waiting, stop := context.WithCancel(limited)
	defer stop()
	known := facts{expected: r.facts.expected}
	r.background.Go(func() {
		defer stop()
		r.awaitDaemonDone(waiting, t, known)
	})

	var failing, lost error
	for waiting.Err() == nil {
		t.monitor = r.checks.watch(waiting)
		failing = t.monitor.awaitRecovery(waiting)
		if failing != nil {
			break
		}
		lost = t.monitor.hold(waiting, r.Hold)
		if lost == nil && waiting.Err() == nil && r.guard.tidy(waiting) {
			t.recoveredAt = t.monitor.recovered
			return nil
		}
	}
	switch {
	case !errors.Is(context.Cause(waiting), context.DeadlineExceeded):
		t.monitor = nil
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

// awaitDaemonDone returns once the daemon has exited, has done harm or has called a person.
func (r *run) awaitDaemonDone(ctx context.Context, t *treatment, known facts) {
	for poll.Pause(ctx, findingsInterval) {
		select {
		case <-t.process.Exited:
			return
		default:
		}
		known.findings = r.evidence.collectFindings(t.process, known.expected, r.redact)
		if r.guard.harmed() || known.handedOver() {
			return
		}
	}
}
