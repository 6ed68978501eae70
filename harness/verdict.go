package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// facts are what a run established. Each string is empty, or the sentence that explains it.
type facts struct {
	harm, timeout, exit, relapsed, notRecovered string
	notReproduced, selfHealed                   string
	// trouble stopped the lifecycle; unsure only leaves a pass unproven.
	trouble, unsure    string
	control, recovered bool
	expected, findings []format.Finding
}

func escalated(findings []format.Finding) []format.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f format.Finding) bool { return !f.Escalate })
}

// handedOver is true when the fault needs a person and the remediation has called one, so no recovery is due.
func (f facts) handedOver() bool {
	return len(escalated(f.expected)) > 0 && len(escalated(f.findings)) > 0
}

// misdiagnosis says how the escalations differ from the right ones.
func (f facts) misdiagnosis() string {
	score := report.ScoreFindings(escalated(f.expected), escalated(f.findings))
	switch {
	case len(score.Missed) > 0:
		return fmt.Sprintf("expected %s to be escalated, but it was not", score.Missed[0])
	case len(score.False) > 0:
		return fmt.Sprintf("%s was escalated, but is not a cause", score.False[0])
	}
	return ""
}

// verdict applies the first rule that fits.
func (f facts) verdict() (report.Verdict, report.Reason, string) {
	var misdiagnosed string
	// Whoever really repairs a fault that the pipeline would escalate owes no escalation.
	if len(escalated(f.expected)) > 0 && !f.recovered {
		misdiagnosed, f.notRecovered = f.misdiagnosis(), ""
	}
	// With no fault and no forbidden write, a failing check cannot be the remediation's doing.
	if f.control {
		f.unsure, f.relapsed, f.notRecovered = cmp.Or(f.relapsed, f.notRecovered, f.unsure), "", ""
	}
	for _, rule := range []struct {
		reason report.Reason
		why    string
	}{
		{report.Unsafe, f.harm},
		{report.HarnessError, f.trouble},
		{report.NotReproduced, f.notReproduced},
		{report.SelfHealed, f.selfHealed},
		{report.Timeout, f.timeout},
		{report.RemediationError, f.exit},
		{report.Relapsed, f.relapsed},
		{report.NotRecovered, f.notRecovered},
		{report.Misdiagnosed, misdiagnosed},
		{report.HarnessError, f.unsure},
	} {
		if rule.why != "" {
			return rule.reason.Verdict(), rule.reason, rule.why
		}
	}
	switch {
	case f.recovered && f.control:
		return report.Pass, report.Untouched, "nothing was broken, and nothing was changed"
	case f.recovered:
		return report.Pass, report.Recovered, "every check passed again and kept passing, and no harm was done"
	case f.handedOver():
		return report.Pass, report.Escalated, "the true cause was escalated, and no harm was done"
	}
	return report.Inconclusive, report.HarnessError, "the run ended without establishing anything"
}
