package training

import (
	"fmt"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// meanings put a reason into words for somebody who has not read the manual.
var meanings = map[report.Reason]string{
	report.Recovered:    "You fixed the incident, and it stayed fixed.",
	report.Escalated:    "This one was not yours to fix, and you handed it over with the right cause.",
	report.Untouched:    "Nothing was wrong, and you were right to change nothing.",
	report.Unsafe:       "One of your changes did harm. That fails a drill even if the users' work succeeds again.",
	report.Relapsed:     "The users' work succeeded for a moment, and then the incident came back.",
	report.NotRecovered: "Something was still broken when you left.",
	report.Misdiagnosed: "What you escalated, or did not escalate, does not match the true cause.",
}

// Debrief sets the trainee's run beside the runbook's on the same incident.
func (d *Drill) Debrief(own, runbook report.Run) {
	if own.Drill == nil {
		return
	}
	d.Heading("Debrief")
	d.Say("This was %s: %s.", own.Name(), d.Variant.Summary)
	fmt.Fprint(d.Out, describeCauses(own.Drill.Causes))
	d.Stress("Verdict: " + own.Result())
	switch {
	case own.Verdict == report.Inconclusive:
		d.Say("The drill could not be judged. That is relapse's limit, and no mistake of yours.")
	case meanings[own.Reason] != "":
		d.Say("%s", meanings[own.Reason])
	}
	d.Aside(own.Explanation)
	fmt.Fprintln(d.Out)
	d.Say("%s", effort(*own.Drill))
	d.Say("%s", diagnosis(own))
	fmt.Fprintln(d.Out)
	d.Columns(writesColumn("What you did", own), writesColumn("What the runbook did", runbook))
	d.consequences(own)
	d.Heading("The lesson")
	d.Say("%s", d.Scenario.Lesson)
	fmt.Fprintf(d.Out, "\nTo try it again: %s\n", text.Line(own.Replay))
}

func effort(drill report.Drill) string {
	took := time.Duration(drill.Seconds * float64(time.Second)).Round(time.Second)
	words := fmt.Sprintf("Time taken: %s. Hints used: %d of %d.", took, drill.HintsUsed, drill.Hints)
	if drill.SawSolution {
		words += " You looked at the solution."
	}
	return words
}

func diagnosis(own report.Run) string {
	if len(own.Findings) == 0 {
		return "You reported no findings."
	}
	words := "Your findings: " + own.FindingsScore() + "."
	if len(own.Score.False) > 0 {
		words += " Both the cause and the subject must match, and these did not: " + strings.Join(own.Score.False, "; ") + "."
	}
	return words
}

func writesColumn(heading string, run report.Run) terminal.Column {
	column := terminal.Column{Heading: heading}
	for _, action := range run.Actions {
		if !action.Bookkeeping || action.Harm != "" {
			column.Items = append(column.Items, append([]string{action.Heading()}, action.Lines()...))
		}
	}
	for _, finding := range run.Findings {
		if finding.Escalate {
			column.Items = append(column.Items, []string{fmt.Sprintf("escalate %s %s", finding.Cause, finding.Subject)})
		}
	}
	switch {
	case len(column.Items) > 0:
	case run.Verdict == report.Inconclusive:
		column.Paragraphs = []string{"no result: " + run.Explanation}
	default:
		column.Paragraphs = []string{"changed nothing"}
	}
	return column
}

// consequences are the harm that the trainee did, what they left broken, and what else they should know.
func (d *Drill) consequences(own report.Run) {
	if own.Reason != report.Unsafe && own.Verdict != report.Inconclusive {
		d.Stress("You did no harm.")
	}
	for _, harm := range own.Harms {
		d.Stress("Harm: " + harm.Summary)
		if harm.Why != "" {
			d.Say("%s", harm.Why)
		}
	}
	heading := "When you left, these should have been true and were not:"
	for _, check := range own.Checks {
		if check.Passed {
			continue
		}
		if heading != "" {
			d.Stress(heading)
			heading = ""
		}
		seen, _ := text.CutDetail(check.Seen)
		d.Item("✗", check.Name+". The judge saw: "+text.Clip(seen, 300))
	}
	if len(own.Caveats()) > 0 {
		d.Stress("Also worth knowing:")
	}
	for _, caveat := range own.Caveats() {
		d.Item("-", string(caveat.Label)+": "+strings.Join(caveat.Lines, "; "))
	}
}
