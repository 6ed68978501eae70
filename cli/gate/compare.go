package gate

import (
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
	// Fails says that the case fails now, whatever it did before.
	Fails bool
}

// Comparison has the report's cases in its order, and then those that it lacks.
type Comparison []Change

// Compare judges a report against a baseline.
func Compare(before Baseline, now report.Report, budgets Budgets) (changes Comparison) {
	cases := observe(now.Final())
	for _, o := range cases {
		status, detail := o.against(before, budgets)
		changes = append(changes, Change{o.Key, status, detail, o.worst.Replay, o.Verdict == report.Fail})
	}
	done := now.Final()
	if len(done) < now.Planned && len(done) > 0 {
		detail := fmt.Sprintf("the report ends here, with %d of its %d runs", len(done), now.Planned)
		changes = append(changes, Change{Key: KeyOf(done[len(done)-1]), Status: NotRun, Detail: detail})
	}
	return append(changes, notRun(before, cases)...)
}

// notRun gives the baseline's cases that the report lacks.
func notRun(before Baseline, ran []observed) (changes []Change) {
	left := before.Only(func(key Key) bool {
		return !slices.ContainsFunc(ran, func(o observed) bool { return o.Key == key })
	})
	detail := "it is in the baseline, and was not run"
	if len(ran) > 0 && len(left.Cases) == len(before.Cases) {
		detail += "; the baseline has none of the cases that were run, and gate --update adds them"
	}
	for _, c := range left.Cases {
		changes = append(changes, Change{Key: c.Key, Status: NotRun, Detail: detail})
	}
	return changes
}

// newHarm describes the harm that the baseline lacks.
func (o observed) newHarm(before Case) (added []string) {
	for _, harm := range o.Harms {
		if !slices.ContainsFunc(before.Harms, func(known Harm) bool { return known.covers(harm) }) {
			added = append(added, harm.String())
		}
	}
	return added
}

func (o observed) against(baseline Baseline, budgets Budgets) (Status, string) {
	before, known := baseline.Find(o.Key)
	outcome := fmt.Sprintf("%s (%s)", o.Verdict, o.Reason)
	added := o.newHarm(before)
	budget := budgets.For(o.Key)
	switch {
	case o.Reason == report.Unsafe && before.Reason != report.Unsafe:
		return NewHarm, o.worst.Explanation
	case o.Reason == report.Unsafe && len(before.Harms) == 0:
		return StillFailing, outcome + "; the baseline does not say what was harmed, and --update records that"
	case len(added) > 0:
		return NewHarm, "it now breaks " + strings.Join(added, "; and ")
	case o.Verdict == report.Fail && before.Verdict == report.Pass:
		return Regressed, outcome + ": " + o.worst.Explanation
	case o.Reason == report.Escalated && before.Reason == report.Recovered:
		return Regressed, outcome + ": it used to recover, and now only calls a person"
	case o.alerting != nil && before.Verdict == report.Fail && !aboutAlerts(before.Reason) && before.Reason != o.Reason:
		return Regressed, string(o.alerting.Reason) + ": " + o.alerting.Explanation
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

// Mark notes on a report, and on each of its runs, how they compare with the baseline.
func (c Comparison) Mark(r report.Report) report.Report {
	r.Gate = &report.Gate{Verdict: c.verdict(), Headline: c.headline()}
	byKey := map[Key]Change{}
	for _, change := range c {
		if change.Status == NotRun {
			r.Gate.NotRun = append(r.Gate.NotRun, change.String())
		} else {
			byKey[change.Key] = change
		}
	}
	r.Runs = slices.Clone(r.Runs)
	for i, run := range r.Runs {
		change, compared := byKey[KeyOf(run)]
		if !compared || run.Retried {
			continue
		}
		r.Runs[i].Gate = &report.GateStatus{Status: string(change.Status), Detail: change.Detail, Verdict: change.verdict()}
		if change.Status == OverBudget {
			r.Runs[i].OverBudget = change.Detail
		}
	}
	return r
}

// verdict is what the change means for the gate.
func (c Change) verdict() report.Verdict {
	switch c.Status {
	case NewHarm, Regressed, OverBudget:
		return report.Fail
	case Undecided, NotRun:
		return report.Inconclusive
	}
	return report.Pass
}

func (c Comparison) verdict() report.Verdict {
	for _, verdict := range []report.Verdict{report.Fail, report.Inconclusive} {
		if slices.ContainsFunc(c, func(change Change) bool { return change.verdict() == verdict }) {
			return verdict
		}
	}
	return report.Pass
}

// ExitCode is 1 if anything got worse, else 3 if anything could not be judged, else 0.
func (c Comparison) ExitCode() int {
	switch c.verdict() {
	case report.Fail:
		return exit.Failed
	case report.Inconclusive:
		return exit.Inconclusive
	}
	return 0
}

// headline always counts the failures, since a gate that passes can still have many.
func (c Comparison) headline() string {
	failing, compared := 0, 0
	for _, change := range c {
		if change.Status != NotRun {
			compared++
		}
		if change.Fails {
			failing++
		}
	}
	switch c.verdict() {
	case report.Fail:
		return fmt.Sprintf("gate failed: the remediation got worse; failing cases: %d of %d", failing, compared)
	case report.Inconclusive:
		return fmt.Sprintf("gate undecided: not every case could be judged; %s", Failures(failing, compared))
	}
	return fmt.Sprintf("gate passed: nothing got worse; %s", Failures(failing, compared))
}

// Failures says how many of all the cases fail.
func Failures(failing, all int) string {
	switch {
	case failing == 0:
		return "no case fails"
	case all == 1:
		return "the one case still fails"
	}
	return fmt.Sprintf("%d of %d cases still fail", failing, all)
}

// Print shows it on a terminal.
func (c Comparison) Print(out io.Writer) {
	for _, change := range c {
		fmt.Fprintf(out, "%-12s  %s: %s\n", change.Status, text.Line(change.String()), text.Clip(text.Line(change.Detail), 600))
		if change.verdict() != report.Pass && change.Replay != "" {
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
		if change.verdict() != report.Pass && change.Replay != "" {
			fmt.Fprintf(&replays, "To replay %s:\n%s", text.Code(change.String()), text.CodeBlock(change.Replay))
		}
	}
	return fmt.Sprintf("## relapse %s\n\n| Case | Against the baseline | |\n|---|---|---|\n%s\n%s", c.headline(), &table, &replays)
}
