package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// markdownBudget keeps a summary under GitHub's limit of 1 MiB for a step, past which GitHub shows none of it.
// https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-commands#step-isolation-and-limits
const markdownBudget = 600 << 10

// Markdown is the summary for a pull request.
func (r Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "## relapse: %s\n\n", r.Tally())
	b.WriteString("| Run | Verdict | Findings | Detected | First action | Recovered |\n|---|---|---|--:|--:|--:|\n")
	var unexpected, noteworthy []Run
	for _, run := range r.Runs {
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | %s |\n", text.Code(run.Title()), run.Result(), run.FindingsScore(),
			Elapsed(run.Timing.Detect), Elapsed(run.Timing.FirstAction), Elapsed(run.Timing.Recovery))
		switch {
		case run.Outcome() != Pass:
			unexpected = append(unexpected, run)
		case len(run.Caveats()) > 0:
			noteworthy = append(noteworthy, run)
		}
	}
	b.WriteString("\n")
	explained := slices.Concat(unexpected, noteworthy)
	for i, run := range explained {
		if b.Len() > markdownBudget {
			fmt.Fprintf(&b, "report.html explains %s.\n", text.Count(len(explained)-i, "more run"))
			break
		}
		b.WriteString(run.markdown())
	}
	return b.String()
}

func (r Run) markdown() string {
	heading := fmt.Sprintf("### %s: %s\n", r.Result(), text.Code(r.Title()))
	if r.Outcome() == Pass {
		return heading + text.Block(PlainText(slices.Concat(r.Caveats(), r.Grades())))
	}
	section := heading + text.Block(PlainText(r.Details()))
	if r.Replay != "" {
		section += "To replay it:\n" + text.CodeBlock(r.Replay)
	}
	if r.OtherReplay != "" {
		section += "To run it on the " + r.OtherBackend + " backend, which has what was not modelled:\n" + text.CodeBlock(r.OtherReplay)
	}
	return section
}
