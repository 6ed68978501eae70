package harness

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func TestASlowCheckThatLookedBeforeTheRelapseDoesNotEndTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The second run looks at 10.5 s, and ends after both the relapse and the time to hold.
		relapse := time.Now().Add(12 * time.Second)
		checks := []Check{{Name: "it works", Run: func(context.Context, *Platform) (err error) {
			if time.Now().After(relapse) {
				err = errors.New("it is broken")
			}
			time.Sleep(10 * time.Second)
			return err
		}}}
		recorder := newEvidence(Result{}, report.Timeline{}, &plan{Incident: Incident{Checks: checks}}).timeline
		m := newChecker(checks, &Platform{}, recorder, time.Minute).watch(t.Context())
		if err := m.awaitRecovery(t.Context()); err != nil {
			t.Fatal(err)
		}
		if m.hold(t.Context(), time.Until(relapse)+time.Second) == nil {
			t.Error("the relapse went unseen")
		}
	})
}

func TestACostlyCheckRunsAtTheEndOfTheHoldAndNotThroughout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relapse, runs := time.Now().Add(time.Second), 0
		checks := []Check{{Name: "it works", Costly: true, Run: func(context.Context, *Platform) error {
			runs++
			if time.Now().After(relapse) {
				return errors.New("it is broken")
			}
			return nil
		}}}
		recorder := newEvidence(Result{}, report.Timeline{}, &plan{Incident: Incident{Checks: checks}}).timeline
		m := newChecker(checks, &Platform{}, recorder, time.Minute).watch(t.Context())
		if err := m.awaitRecovery(t.Context()); err != nil {
			t.Fatal(err)
		}
		if err := m.hold(t.Context(), time.Until(relapse)+time.Second/2); err == nil || runs != 2 {
			t.Errorf("got %v after %d runs, want the relapse in the second", err, runs)
		}
	})
}

func TestACheckThatWasWaitingIsExplainedByWhatTheWaitLastSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		checks := []Check{{Name: "it works", Run: func(ctx context.Context, _ *Platform) error {
			runs++
			if runs == 1 {
				return errors.New("an earlier step failed")
			}
			return poll.Nested(ctx, func(context.Context) error { return errors.New("no such key") })
		}}}
		recorder := newEvidence(Result{}, report.Timeline{}, &plan{Incident: Incident{Checks: checks}}).timeline
		m := newChecker(checks, &Platform{}, recorder, time.Minute).watch(t.Context())
		budget, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		err := m.awaitRecovery(budget)
		if want := expected("it works", "no such key"); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	})
}
