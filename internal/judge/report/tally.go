package report

import (
	"fmt"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
)

// Final leaves out the runs that were done again.
func (r Report) Final() (final []Run) {
	for _, run := range r.Runs {
		if !run.Retried {
			final = append(final, run)
		}
	}
	return final
}

func (r Report) countWhere(matches func(*Run) bool) (n int) {
	for i := range r.Runs {
		if matches(&r.Runs[i]) {
			n++
		}
	}
	return n
}

// Count is the number of final runs with an outcome.
func (r Report) Count(outcome Verdict) int {
	return r.countWhere(func(run *Run) bool { return !run.Retried && run.Outcome() == outcome })
}

// NotDone is how many of the planned runs were never begun.
func (r Report) NotDone() int {
	return max(r.Planned-r.countWhere(func(run *Run) bool { return !run.Retried }), 0)
}

// Tally counts the outcomes in words, and says what an interrupt left undone.
func (r Report) Tally() string {
	if r.NotDone() == 0 {
		return r.outcomes()
	}
	return r.outcomes() + "; " + r.notDoneSentence()
}

// Progress is the tally of a batch that is still going. A run in progress has no verdict.
func (r Report) Progress() string {
	running := r.countWhere(func(run *Run) bool { return run.Verdict == "" })
	return fmt.Sprintf("%s; %d running, %d to go", r.outcomes(), running, r.NotDone())
}

func (r Report) outcomes() string {
	words := "%d passed, %d failed, %d inconclusive"
	if len(r.Runs) > 0 && r.Runs[0].Trial != nil {
		words = "%d as expected, %d not as expected, %d inconclusive"
	}
	interrupted := r.countWhere(func(run *Run) bool { return run.Interrupted && run.Verdict == Inconclusive && !run.Retried })
	tally := fmt.Sprintf(words, r.Count(Pass), r.Count(Fail), r.Count(Inconclusive)-interrupted)
	if interrupted > 0 {
		tally += fmt.Sprintf(", %d interrupted", interrupted)
	}
	retried := r.countWhere(func(run *Run) bool { return run.Retried })
	if retried > 0 {
		tally += fmt.Sprintf("; %d more %s inconclusive and run again", retried, wasOrWere(retried))
	}
	return tally
}

func (r Report) notDoneSentence() string {
	if r.Planned == 1 {
		return "the planned run was never done"
	}
	return fmt.Sprintf("%d of %d planned runs %s never done", r.NotDone(), r.Planned, wasOrWere(r.NotDone()))
}

func wasOrWere(n int) string {
	if n == 1 {
		return "was"
	}
	return "were"
}

// ExitCode is 1 if any run failed, else 3 if any was inconclusive, else 0.
func (r Report) ExitCode() int {
	switch {
	case r.Count(Fail) > 0:
		return exit.Failed
	case r.Count(Inconclusive) > 0:
		return exit.Inconclusive
	}
	return 0
}
