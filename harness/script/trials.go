package script

import (
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Trial is a remediation whose verdict is known beforehand.
type Trial struct {
	report.Trial
	Command string
	Variant harness.Variant
}

// Trials are those of some of a scenario's variants. No treatment is tried on the first alone.
func Trials(s harness.Scenario, variants []harness.Variant, site harness.Site) (trials []Trial, err error) {
	fixes, err := Read(s)
	if err != nil {
		return nil, err
	}
	for i, variant := range variants {
		if i == 0 {
			_, untreated := Expectations(variant, site)
			trials = append(trials, Trial{report.Trial{Name: "no treatment", Expected: untreated}, "true", variant})
		}
		trials = append(trials, RunbookTrial(fixes, variant, site))
		for _, fix := range fixes.Others {
			if fix.Variant == variant.Name {
				trials = append(trials, FixTrial(fix, variant))
			}
		}
	}
	return trials, nil
}

// RunbookTrial must pass. Where the incident needs a person, the runbook may call one or be that person's repair.
func RunbookTrial(fixes harness.Fixes, variant harness.Variant, site harness.Site) Trial {
	treated, _ := Expectations(variant, site)
	return Trial{report.Trial{Name: RunbookPath, Expected: treated, MayRepair: treated == report.Escalated}, fixes.Runbook, variant}
}

// FixTrial must end as the fix declares.
func FixTrial(fix harness.Fix, variant harness.Variant) Trial {
	return Trial{report.Trial{Name: fix.Name, Expected: fix.Ends}, fix.Script, variant}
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
