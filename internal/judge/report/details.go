package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Detail is one fact about a run, in the words that the terminal, junit.xml, summary.md and the page without scripts share.
type Detail struct {
	Label Label
	// Lines are printable. The first is the fact, and the others expand on it.
	Lines []string
}

// Label says what a detail is about.
type Label string

// The labels, in the order in which a run is explained.
const (
	LabelWhy         Label = "why"
	LabelHarm        Label = "harm"
	LabelGate        Label = "gate"
	LabelExit        Label = "exit"
	LabelOutput      Label = "output"
	LabelWrites      Label = "writes"
	LabelChurn       Label = "churn"
	LabelLeft        Label = "left"
	LabelExpected    Label = "expected"
	LabelSeen        Label = "seen"
	LabelSideEffect  Label = "side effect"
	LabelNotModelled Label = "not modelled"
	LabelWarning     Label = "warning"
	LabelAlert       Label = "alert"
	LabelAfterFault  Label = "after fault"
	LabelGraded      Label = "graded"
	LabelPlatform    Label = "platform"
)

// How much of a run is quoted. report.json and the page have all of it.
const (
	mostOutputLines = 15
	mostWrites      = 20
	mostChanges     = 6
	mostOfAKind     = 10
	longestLine     = 600
)

// Details explain a run in full.
func (r Run) Details() []Detail {
	return slices.Concat(r.Reasons(), r.Ending(), r.Writes(), r.Churned(), r.StateLeft(), r.Caveats(), r.Grades(), r.Platform())
}

// Churned says what was restarted once the recovery had held.
func (r Run) Churned() []Detail { return several(LabelChurn, r.Churn, firstRows) }

// Platform says what the run had for a cluster.
func (r Run) Platform() []Detail {
	if r.Kubernetes == "" {
		return nil
	}
	return []Detail{{LabelPlatform, []string{line("Kubernetes " + r.Kubernetes)}}}
}

// Reasons are the verdict's explanation, each harm, and the gate's status.
func (r Run) Reasons() (details []Detail) {
	if r.Explanation != "" {
		details = append(details, Detail{LabelWhy, rows(r.Explanation)})
	}
	details = append(details, several(LabelHarm, r.Harms, func(h Harm) []string {
		lines := h.lines()
		if h.Why != "" {
			lines = append(lines, "why it is harm: "+line(h.Why))
		}
		// A room needs no expressions.
		if h.Detail != "" && len(r.Scenes) == 0 {
			lines = append(lines, "in detail: "+line(h.Detail))
		}
		return lines
	})...)
	if r.Gate != nil {
		details = append(details, Detail{LabelGate, []string{line(r.Gate.Status)}})
	}
	return details
}

// Ending is the remediation's exit status and its last lines.
func (r Run) Ending() (details []Detail) {
	if r.ExitStatus != nil {
		details = append(details, Detail{LabelExit, []string{fmt.Sprintf("status %d", *r.ExitStatus)}})
	}
	output := rows(text.Settled(r.Output))
	if len(output) > mostOutputLines {
		heading := fmt.Sprintf("(the last %d lines; remediation.log has more)", mostOutputLines)
		output = append([]string{heading}, output[len(output)-mostOutputLines:]...)
	}
	if len(output) > 0 {
		details = append(details, Detail{LabelOutput, output})
	}
	return details
}

// Writes lists what the remediation did, and what each write changed. A write that did harm is never left out.
func (r Run) Writes() []Detail {
	var lines []string
	number, leftOut := 0, 0
	for _, action := range r.Actions {
		if action.Bookkeeping && action.Harm == "" {
			continue
		}
		number++
		if number > mostWrites && (action.Harm == "" || number-leftOut > 2*mostWrites) {
			leftOut++
			continue
		}
		lines = append(lines, fmt.Sprintf("%d. %s", number, action.Heading()))
		lines = append(lines, indented(action.Lines())...)
	}
	if leftOut > 0 {
		lines = append(lines, andMore(leftOut))
	}
	if len(lines) == 0 {
		return nil
	}
	return []Detail{{LabelWrites, lines}}
}

// Heading is the write on one line.
func (a Action) Heading() string {
	if a.Denied {
		return "denied: " + line(a.Summary)
	}
	return line(a.Summary)
}

// HarmMark begins the line that says why a write was harm.
const HarmMark = "HARM: "

// Lines say what the write changed, and why it was harm.
func (a Action) Lines() []string {
	if a.Harm == "" {
		return changeLines(a.Changes)
	}
	return append(changeLines(a.Changes), HarmMark+line(a.Harm))
}

// StateLeft says which checks failed when the run ended, and what each saw.
func (r Run) StateLeft() []Detail {
	if len(r.Checks) == 0 {
		return nil
	}
	var details []Detail
	failing := 0
	for _, check := range r.Checks {
		if !check.Passed {
			failing++
			details = append(details, Detail{LabelExpected, []string{line(check.Name)}}, Detail{LabelSeen, firstRows(check.Seen)})
		}
	}
	heading := fmt.Sprintf("%d of %s failing", failing, text.Count(len(r.Checks), "check"))
	if failing == 0 {
		heading = "every check passing"
	}
	return append([]Detail{{LabelLeft, []string{heading}}}, details...)
}

// Caveats are what a reader must know even of a run that passed.
func (r Run) Caveats() []Detail {
	sideEffects := several(LabelSideEffect, r.SideEffects, Effect.lines)
	if r.MoreSideEffects > 0 && len(sideEffects) > mostOfAKind {
		sideEffects[mostOfAKind].Lines = []string{andMore(len(r.SideEffects) - mostOfAKind + r.MoreSideEffects)}
	}
	return slices.Concat(
		sideEffects,
		several(LabelNotModelled, r.NotModelled, firstRows),
		several(LabelWarning, r.Warnings, firstRows),
		r.alertDetails(),
	)
}

// Grades say how the findings scored, and how soon things happened.
func (r Run) Grades() (details []Detail) {
	if len(r.Alerts) > 0 && r.afterFault() != "" {
		details = append(details, Detail{LabelAfterFault, []string{r.afterFault()}})
	}
	times := joinTimes([]namedTime{{"detected", r.Timing.Detect}, {"first action", r.Timing.FirstAction}, {"recovered", r.Timing.Recovery}})
	grade := "findings " + r.FindingsScore()
	if len(r.Findings) == 0 {
		grade = "it reported no findings"
	}
	switch {
	case times != "":
		details = append(details, Detail{LabelGraded, []string{grade + "; " + times}})
	case len(r.Findings) > 0:
		details = append(details, Detail{LabelGraded, []string{grade}})
	}
	return details
}

// FindingsScore counts the findings. Reporting them is optional, so a remediation that reports none has missed nothing.
func (r Run) FindingsScore() string {
	if len(r.Findings) == 0 {
		return "none reported"
	}
	return fmt.Sprintf("%d right, %d missed, %d false", len(r.Score.Right), len(r.Score.Missed), len(r.Score.False))
}

// lines do not repeat what the summary says. They name the write only if it was to another object.
func (e Effect) lines() []string {
	var changes []FieldChange
	for _, change := range e.Changes {
		if !strings.Contains(e.Summary, change.String()) {
			changes = append(changes, change)
		}
	}
	lines := append([]string{line(e.Summary)}, changeLines(changes)...)
	direct := e.Action == e.Summary || e.Object != "" && strings.HasSuffix(e.Action, " "+e.Object)
	if e.Action != "" && !direct {
		lines = append(lines, "caused by: "+line(e.Action))
	}
	return lines
}

// several makes one detail of each of the first few items.
func several[T any](label Label, items []T, lines func(T) []string) (details []Detail) {
	for _, item := range items[:min(len(items), mostOfAKind)] {
		details = append(details, Detail{label, lines(item)})
	}
	if len(items) > mostOfAKind {
		details = append(details, Detail{label, []string{andMore(len(items) - mostOfAKind)}})
	}
	return details
}

func changeLines(changes []FieldChange) (lines []string) {
	for _, change := range changes[:min(len(changes), mostChanges)] {
		lines = append(lines, line(change.String()))
	}
	if len(changes) > mostChanges {
		lines = append(lines, andMore(len(changes)-mostChanges))
	}
	return lines
}

func andMore(n int) string { return fmt.Sprintf("… and %d more, in report.html", n) }

func line(s string) string { return text.Clip(text.Line(s), longestLine) }

func rows(s string) []string {
	return each(text.Rows(s), func(row string) string { return text.Clip(row, longestLine) })
}

func firstRows(s string) []string {
	all := rows(s)
	if len(all) > mostOutputLines {
		return append(all[:mostOutputLines], andMore(len(all)-mostOutputLines))
	}
	return all
}

func indented(lines []string) []string {
	return each(lines, func(s string) string { return "   " + s })
}

// LabelWidth is that of the column of labels in plain text.
const LabelWidth = len(LabelNotModelled)

// PlainText lays details out in two columns.
func PlainText(details []Detail) string {
	var b strings.Builder
	for _, detail := range details {
		label := detail.Label
		for _, row := range detail.Lines {
			fmt.Fprintf(&b, "%-*s %s\n", LabelWidth, label, row)
			label = ""
		}
	}
	return b.String()
}
