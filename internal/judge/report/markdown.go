package report

import (
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Markdown is the summary for a pull request.
func (r Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "## relapse: %s\n\n", r.Tally())
	b.WriteString("| Run | Verdict | Findings: right, missed, false | Detected | First action | Recovered |\n|---|---|---|--:|--:|--:|\n")
	for _, run := range r.Runs {
		fmt.Fprintf(&b, "| %s | %s | %d, %d, %d | %s | %s | %s |\n", text.Code(run.Title()), run.Result(),
			len(run.Score.Right), len(run.Score.Missed), len(run.Score.False), Elapsed(run.Timing.Detect), Elapsed(run.Timing.FirstAction), Elapsed(run.Timing.Recovery))
	}
	b.WriteString("\n")
	for _, run := range r.Runs {
		if run.Outcome() == Pass {
			continue
		}
		fmt.Fprintf(&b, "### %s: %s\n\n%s\n", run.Result(), text.Code(run.Title()), text.Code(text.Clip(run.Explanation, 1000)))
		if run.Replay != "" {
			b.WriteString(text.CodeBlock(run.Replay))
		}
	}
	return b.String()
}
