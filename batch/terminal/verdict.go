package terminal

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	labelLogs   report.Label = "logs"
	labelReplay report.Label = "replay"
	labelTry    report.Label = "try"
	indent                   = "      "
)

// Verdict prints how a run ended, and explains in full one that did not end well.
func Verdict(out io.Writer, style Style, run report.Run, logs string) {
	fmt.Fprintf(out, "%s %s on %s, seed %d, in %.1fs%s\n",
		style.outcome(run.Outcome(), run.Result()), run.Name(), run.Backend, run.Seed, run.Seconds, trialWords(run))
	switch {
	case run.Drill != nil:
		// The debrief follows, and explains the rest.
		style.printDetails(out, report.Detail{Label: report.LabelWhy, Lines: text.Rows(run.Explanation)})
	case run.Outcome() != report.Pass:
		style.printDetails(out, run.Details()...)
		style.printDetails(out, report.Detail{Label: labelLogs, Lines: text.Rows(logs)})
		style.printDetails(out, report.Detail{Label: labelReplay, Lines: text.Rows(run.Replay)})
		style.printDetails(out, report.Detail{Label: labelTry, Lines: text.Rows(run.OtherReplay)})
	case len(run.Scenes) > 0:
		// A demo's wrong fix ends as expected, and the room still needs to see why it failed.
		style.printDetails(out, slices.Concat(run.Churned(), run.Reasons(), run.Caveats())...)
	case run.Trial != nil:
		style.printDetails(out, run.Caveats()...)
	default:
		style.printDetails(out, slices.Concat(changedFields(run), run.Caveats(), run.Grades())...)
	}
}

// changedFields lists the writes of a run that passed, unless the list would only repeat the events.
func changedFields(run report.Run) []report.Detail {
	if slices.ContainsFunc(run.Actions, func(a report.Action) bool { return !a.Bookkeeping && len(a.Changes) > 0 }) {
		return run.Writes()
	}
	return nil
}

func trialWords(run report.Run) string {
	switch trial := run.Trial; {
	case trial == nil:
		return ""
	case trial.Mutant, run.Interrupted, trial.Damage != nil:
		return ": " + trial.Name
	case run.Outcome() == report.Pass:
		return fmt.Sprintf(": %s, as expected", trial.Name)
	default:
		return fmt.Sprintf(": %s, but EXPECTED %s", trial.Name, trial.Expected)
	}
}

// printDetails sets each detail's lines beside its label.
func (s Style) printDetails(out io.Writer, details ...report.Detail) {
	for _, detail := range details {
		label := fmt.Sprintf("%-8s", detail.Label)
		margin := s.paint(labelColor(detail.Label), label)
		for _, line := range detail.Lines {
			c := plain
			if detail.Label == report.LabelWrites && strings.HasPrefix(strings.TrimSpace(line), report.HarmMark) {
				c = red
			}
			rows := []string{line}
			// What is there to be copied has to stay on one line.
			if !slices.Contains([]report.Label{labelLogs, labelReplay, labelTry}, detail.Label) {
				rows = s.fold(line, len(indent)+len(label)+1)
			}
			for _, row := range rows {
				fmt.Fprintf(out, "%s%s %s\n", indent, margin, s.paint(c, row))
				margin = strings.Repeat(" ", len(label))
			}
		}
	}
}

func labelColor(label report.Label) color {
	switch label {
	case report.LabelHarm:
		return red
	case report.LabelSideEffect, report.LabelNotModelled, report.LabelWarning:
		return yellow
	}
	return dim
}
