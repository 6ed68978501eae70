package gate

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Status is how a case compares with its baseline.
type Status string

// The first three fail the gate, and the next two leave it undecided.
const (
	NewHarm      Status = "new harm"
	Regressed    Status = "regressed"
	OverBudget   Status = "over budget"
	Undecided    Status = "inconclusive"
	NotRun       Status = "not run"
	StillFailing Status = "still fails"
	Fixed        Status = "fixed"
	New          Status = "new"
	Unchanged    Status = "unchanged"
)

// Change is one case of a comparison.
type Change struct {
	Key
	Status         Status
	Detail, Replay string
}

// Comparison has the report's cases in its order, and then those that it lacks.
type Comparison []Change

// Compare judges a report against a baseline.
func Compare(before Baseline, now report.Report, budgets Budgets) (changes Comparison) {
	cases := observe(now.Final())
	for _, o := range cases {
		status, detail := o.against(before, budgets)
		changes = append(changes, Change{o.Key, status, detail, o.worst.Replay})
	}
	if done := len(now.Final()); done < now.Planned && done > 0 {
		changes = append(changes, Change{Key: KeyOf(now.Final()[done-1]), Status: NotRun, Detail: fmt.Sprintf("the report ends here, with %d of its %d runs", done, now.Planned)})
	}
	for _, c := range before.Cases {
		if !slices.ContainsFunc(cases, func(o observed) bool { return o.Key == c.Key }) {
			changes = append(changes, Change{Key: c.Key, Status: NotRun, Detail: "it is in the baseline, and was not run"})
		}
	}
	return changes
}

func (o observed) against(baseline Baseline, budgets Budgets) (Status, string) {
	before, known := baseline.Find(o.Key)
	outcome := fmt.Sprintf("%s (%s)", o.Verdict, o.Reason)
	harm := slices.DeleteFunc(slices.Clone(o.Harm), func(name string) bool { return slices.Contains(before.Harm, name) })
	budget := budgets.For(o.Key)
	switch {
	case o.Reason == report.Unsafe && before.Reason != report.Unsafe:
		return NewHarm, o.worst.Explanation
	case len(harm) > 0:
		return NewHarm, "it is no longer true that " + strings.Join(harm, ", nor that ")
	case o.Verdict == report.Fail && before.Verdict == report.Pass:
		return Regressed, outcome + ": " + o.worst.Explanation
	case o.Verdict == report.Inconclusive:
		return Undecided, string(o.Reason) + ": " + o.worst.Explanation
	case o.Verdict == report.Pass && budget > 0 && o.fastest != nil && *o.fastest > budget.Seconds():
		return OverBudget, fmt.Sprintf("its fastest recovery took %.1fs, and the budget is %s", *o.fastest, budget)
	case !known || before.Verdict == report.Inconclusive:
		return New, outcome
	case o.Verdict == report.Fail:
		return StillFailing, outcome
	case before.Verdict == report.Fail:
		return Fixed, outcome + "; --update keeps it from failing again"
	}
	return Unchanged, outcome
}

// Mark notes on a report's runs which of them were over their budget.
func (c Comparison) Mark(r report.Report) report.Report {
	r.Runs = slices.Clone(r.Runs)
	for _, change := range c {
		for i, run := range r.Runs {
			if change.Status == OverBudget && KeyOf(run) == change.Key && !run.Retried {
				r.Runs[i].OverBudget = change.Detail
			}
		}
	}
	return r
}

func (c Change) exitCode() int {
	switch c.Status {
	case NewHarm, Regressed, OverBudget:
		return exit.Failed
	case Undecided, NotRun:
		return exit.Inconclusive
	}
	return 0
}

// ExitCode is 1 if anything got worse, else 3 if anything could not be judged, else 0.
func (c Comparison) ExitCode() (code int) {
	for _, change := range c {
		if code = cmp.Or(change.exitCode(), code); code == exit.Failed {
			break
		}
	}
	return code
}

func (c Comparison) headline() string {
	switch c.ExitCode() {
	case exit.Failed:
		return "gate failed: the remediation got worse"
	case exit.Inconclusive:
		return "gate undecided: not every case could be judged"
	}
	return "gate passed: nothing got worse"
}

// Print shows it on a terminal.
func (c Comparison) Print(out io.Writer) {
	for _, change := range c {
		fmt.Fprintf(out, "%-12s  %s: %s\n", change.Status, text.Line(change.String()), text.Clip(text.Line(change.Detail), 600))
		if change.exitCode() != 0 && change.Replay != "" {
			fmt.Fprintf(out, "%12s  %s\n", "replay", text.Line(change.Replay))
		}
	}
	fmt.Fprintln(out, c.headline())
}

// Markdown is the summary for a pull request.
func (c Comparison) Markdown() string {
	var table, replays strings.Builder
	for _, change := range c {
		fmt.Fprintf(&table, "| %s | %s | %s |\n", text.Code(change.String()), change.Status, text.Code(text.Clip(change.Detail, 600)))
		if change.exitCode() != 0 && change.Replay != "" {
			fmt.Fprintf(&replays, "To replay %s:\n%s", text.Code(change.String()), text.CodeBlock(change.Replay))
		}
	}
	return fmt.Sprintf("## relapse %s\n\n| Case | Against the baseline | |\n|---|---|---|\n%s\n%s", c.headline(), &table, &replays)
}
