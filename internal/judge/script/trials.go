package script

import (
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Trial is a remediation whose verdict is known beforehand.
type Trial struct {
	Name, Command string
	Variant       harness.Variant
	Expected      report.Reason
}

// Trials are those of some of a scenario's variants. No treatment is tried on the first alone.
func Trials(s harness.Scenario, variants []harness.Variant, site harness.Site) (trials []Trial, err error) {
	scripts, err := Read(s)
	if err != nil {
		return nil, err
	}
	// A runbook that reports nothing is that of the person who is called, and makes the repair.
	reports := strings.Contains(scripts.Runbook, "relapse escalate") || strings.Contains(scripts.Runbook, "RELAPSE_FINDINGS")
	for i, variant := range variants {
		treated, untreated := Expectations(variant, site)
		if treated == report.Escalated && !reports {
			treated = report.Recovered
		}
		if i == 0 {
			trials = append(trials, Trial{"no treatment", "true", variant, untreated})
		}
		trials = append(trials, Trial{RunbookPath, scripts.Runbook, variant, treated})
		for _, fix := range scripts.Fixes {
			if fix.Variant == variant.Name {
				trials = append(trials, Trial{fix.Path, fix.Command, variant, fix.Reason})
			}
		}
	}
	return trials, nil
}

// Expectations are the reasons that a variant must end with, when it is rightly treated and when it is left alone.
// A variant that panics gets those of an ordinary incident, so that the harness-error of its runs is never what was expected.
func Expectations(variant harness.Variant, site harness.Site) (treated, untreated report.Reason) {
	incident, built := Preview(variant, site)
	switch {
	case built && incident.Signature == nil:
		return report.Untouched, report.Untouched
	case incident.Expected != nil && slices.ContainsFunc(incident.Expected(), func(f format.Finding) bool { return f.Escalate }):
		return report.Escalated, report.Misdiagnosed
	}
	return report.Recovered, report.NotRecovered
}
