package training

import (
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Debrief sets the trainee's run beside the runbook's on the same incident.
func (d *Drill) Debrief(own, runbook report.Run) {
	d.Heading("Debrief")
	d.Say("This was %s: %s.", own.Name(), d.Variant.Summary)
	fmt.Fprint(d.Out, d.truth())
	d.Stress("Verdict: " + own.Result())
	d.Aside(own.Explanation)
	d.mu.Lock()
	solved := map[bool]string{true: " You looked at the solution."}[d.solved]
	fmt.Fprintln(d.Out)
	d.Say("Time taken: %s. Hints used: %d of %d.%s", d.took.Round(time.Second), d.hints, len(d.allHints()), solved)
	d.mu.Unlock()
	fmt.Fprintln(d.Out)
	d.Columns([2]string{"What you did", "What the runbook did"}, [2][]string{deeds(own), deeds(runbook)})
	if len(own.Harm) == 0 && own.Verdict != report.Inconclusive {
		d.Stress("You did no harm.")
	}
	for _, invariant := range d.Variant.Build(harness.Site(own.Seed)).Invariants {
		if slices.Contains(own.Harm, invariant.Name) {
			d.Stress("Harm: it has to be true that " + invariant.Name + ", and it was not.")
			d.Say("%s", invariant.Why)
		}
	}
	d.Heading("The lesson")
	d.Say("%s", d.Scenario.Lesson)
	fmt.Fprintf(d.Out, "\nTo try it again: %s\n", own.Replay)
}

func deeds(run report.Run) (list []string) {
	for _, action := range run.Actions {
		if action.Denied {
			list = append(list, "denied: "+action.Summary)
		} else if !action.Bookkeeping {
			list = append(list, action.Summary)
		}
	}
	for _, f := range run.Findings {
		if f.Escalate {
			list = append(list, fmt.Sprintf("escalate %s %s", f.Cause, f.Subject))
		}
	}
	return list
}
