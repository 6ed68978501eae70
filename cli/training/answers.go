package training

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// hints end with the variant's own summary, which all but names the cause.
func (d *Drill) hints() []string {
	return append(slices.Clone(d.Scenario.Hints), "What happened: "+d.Variant.Summary+".")
}

func (d *Drill) hint(context.Context) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	hints := d.hints()
	if d.hintsUsed == len(hints) {
		return "There is no further hint. relapse solution has the answer.\n"
	}
	d.hintsUsed++
	return fmt.Sprintf("Hint %d of %d: %s\n", d.hintsUsed, len(hints), text.Line(hints[d.hintsUsed-1]))
}

func (d *Drill) check(ctx context.Context) string {
	return checklist(report.BlindChecks(d.console.Check(ctx)))
}

// checklist words each check so that it cannot be read as its opposite: a check's name says what should be true.
func checklist(checks []report.Track) string {
	var b strings.Builder
	allWork := true
	for _, check := range checks {
		works, hidden := check.Now().Health == report.Healthy, check.Name == report.HiddenChecks
		allWork = allWork && works
		switch {
		case hidden && works:
			b.WriteString("  ✓ The other checks pass. They are not named, because their names would give the cause away.\n")
		case hidden:
			b.WriteString("  ✗ At least one other check fails. It is not named, because its name would give the cause away.\n")
		case works:
			fmt.Fprintf(&b, "  ✓ Works: %s\n", text.Line(check.Name))
		default:
			fmt.Fprintf(&b, "  ✗ Not true yet: %s\n", text.Line(check.Name))
		}
	}
	if allWork {
		b.WriteString("Everything works. Type exit for your verdict, which also asks whether the fix lasts and whether it did harm.\n")
	} else {
		b.WriteString("Something is still broken. If you are stuck, try relapse hint.\n")
	}
	return b.String()
}

// describeCauses names each true cause, and says what its subject is.
func describeCauses(causes []format.Finding) string {
	var b strings.Builder
	for _, cause := range causes {
		fmt.Fprintf(&b, "Cause: %s", text.Command(string(cause.Cause), cause.Subject))
		if cause.Cause.Subject() != "" {
			fmt.Fprintf(&b, " (the subject is %s)", cause.Cause.Subject())
		}
		b.WriteString("\n")
		if cause.Escalate {
			fmt.Fprintf(&b, "It needs somebody else: %s\n", text.Command("relapse", "escalate", string(cause.Cause), cause.Subject))
		}
	}
	return b.String()
}

func (d *Drill) solution(context.Context) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sawSolution = true
	path := filepath.Join(d.console.Dir, script.RunbookPath)
	if err := os.WriteFile(path, []byte(d.Fixes.Runbook), 0o600); err != nil {
		return fmt.Sprintf("The runbook could not be saved: %v\n", err)
	}
	var b strings.Builder
	prose := terminal.Prose{Out: &b}
	prose.Say("This is %s/%s: %s.", d.Scenario.Name, d.Variant.Name, d.Variant.Summary)
	fmt.Fprintln(&b, describeCauses(d.console.Truth))
	prose.Say("%s", d.Scenario.Lesson)
	fmt.Fprint(&b, "\nThe runbook says why each step comes where it does. Read it, or watch it work:\n")
	fmt.Fprintf(&b, "  less %[1]s\n  sh -x %[1]s\n", text.Word(path))
	return b.String()
}
