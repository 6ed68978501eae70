package cli

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const runbookPath = "runbook.sh"

func verifyCommand() *cobra.Command {
	var b batch
	var sel selection
	cmd := &cobra.Command{
		Use:   "verify [NAME[/VARIANT]]...",
		Short: "Check that a scenario is a sound judge",
		Long: `Check that a scenario is a sound judge: no treatment fails, runbook.sh passes on
every variant, and each wrong/*.sh fails for the reason that it declares.

Exits 0 if every trial ends as expected, 1 if any does not, and 3 if any is inconclusive.`,
		Example:           "  relapse verify dead-webhook\n  relapse verify cns-flood/paused\n  relapse verify --all --parallel 2",
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			choices, err := sel.resolve(args)
			if err != nil {
				return err
			}
			var jobs []job
			for _, c := range choices {
				more, err := trials(c, b.seed)
				if err != nil {
					return err
				}
				jobs = append(jobs, more...)
			}
			return b.run(cmd, jobs)
		},
	}
	b.addFlags(cmd)
	cmd.Flags().BoolVar(&sel.all, "all", false, "verify every scenario")
	return cmd
}

// trials are the runs whose verdicts are known. No treatment is tried on the chosen variant alone.
func trials(c choice, seed int64) ([]job, error) {
	wrong, err := wrongFixes(c.scenario)
	if err != nil {
		return nil, err
	}
	runbook, err := fs.ReadFile(c.scenario.Scripts, runbookPath)
	if err != nil {
		return nil, err
	}
	var jobs []job
	for _, v := range c.scenario.Variants {
		if c.pinned && v.Name != c.variant.Name {
			continue
		}
		add := func(name, exec string, expected report.Reason) {
			jobs = append(jobs, job{choice: choice{scenario: c.scenario, variant: v}, exec: exec, trial: &report.Trial{Name: name, Expected: expected}})
		}
		treated, untreated := expectations(v.Build(harness.Site(seed)))
		if v.Name == c.variant.Name {
			add("no treatment", "true", untreated)
		}
		add(runbookPath, string(runbook), treated)
		for _, fix := range wrong {
			if fix.variant == v.Name {
				add(fix.path, fix.inline(string(runbook)), fix.reason)
			}
		}
	}
	return jobs, nil
}

func expectations(incident harness.Incident) (treated, untreated report.Reason) {
	switch {
	case incident.Signature == nil:
		return report.Untouched, report.Untouched
	case slices.ContainsFunc(incident.Expected(), func(f format.Finding) bool { return f.Escalate }):
		return report.Escalated, report.Misdiagnosed
	}
	return report.Recovered, report.NotRecovered
}

// wrongFix is a script whose header says where it must fail, and why.
type wrongFix struct {
	path, script, variant string
	reason                report.Reason
}

var (
	header = regexp.MustCompile(`(?m)^# variant: (\S+)\n# fails: (\S+)$`)
	// include is how a wrong fix borrows the runbook's steps.
	include = regexp.MustCompile(`(?m)^\. "\$\(dirname "\$0"\)/\.\./runbook\.sh"$`)
)

// inline makes a command that needs no file, whose path would name the scenario.
func (w wrongFix) inline(runbook string) string {
	return include.ReplaceAllLiteralString(header.ReplaceAllLiteralString(w.script, ""), runbook)
}

func wrongFixes(s harness.Scenario) (fixes []wrongFix, err error) {
	paths, err := fs.Glob(s.Scripts, "wrong/*.sh")
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		script, err := fs.ReadFile(s.Scripts, path)
		if err != nil {
			return nil, err
		}
		declared := header.FindStringSubmatch(string(script))
		if declared == nil || report.Reason(declared[2]).Verdict() != report.Fail {
			return nil, fmt.Errorf("%s: %s must declare '# variant: NAME' and then '# fails: REASON'", s.Name, path)
		}
		if _, err := s.Variant(declared[1]); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		fixes = append(fixes, wrongFix{path, string(script), declared[1], report.Reason(declared[2])})
	}
	return fixes, nil
}
