package harness

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// facts are what a run established. Each string is empty, or the sentence that explains it.
type facts struct {
	harm, timeout, exit, relapsed, notRecovered string
	notReproduced, selfHealed                   string
	notAlerted, falseAlert                      string
	// alertNotModelled is an expected alert whose rule a run cannot evaluate.
	alertNotModelled string
	// cannotHappen is a release of Kubernetes, or a backend, on which the incident cannot happen.
	cannotHappen string
	// leftBroken is a failing check that an escalation does not excuse.
	leftBroken string
	// trouble stopped the lifecycle; unsure only leaves a pass unproven.
	trouble, unsure    string
	control, recovered bool
	// alertsUnproven says why a control may have had a false alert that was not seen.
	alertsUnproven string
	// trainee is true in a drill.
	trainee bool
	// unseen is what a pass would rest on, although the platform does not model it.
	unseen string
	// paused is true if the whole run was stopped for a while before the remediation failed.
	paused             bool
	expected, findings []format.Finding
	// limits are what the remediation ran into that the platform does not model.
	limits []string
	// needsImage is true if some of those, or what is unseen, comes from an image that does not run here.
	needsImage bool
	// notJudged is what the incident kept the judge from reading.
	notJudged []string
}

// outcome is a verdict's reason, with the sentence that explains it.
type outcome struct {
	reason report.Reason
	why    string
}

func escalated(findings []format.Finding) (escalations []format.Finding) {
	for _, finding := range findings {
		if finding.Escalate {
			escalations = append(escalations, finding)
		}
	}
	return escalations
}

// handedOver is true when the fault needs a person and the remediation has called one, so no recovery is due.
func (f facts) handedOver() bool {
	// A symptom that finds no cause is only a remark, such as doctor makes before somebody repairs the fault.
	score := report.ScoreFindings(escalated(f.expected), escalated(f.findings))
	return len(escalated(f.expected)) > 0 && len(score.Right)+len(score.False) > 0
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
func (f facts) verdict() outcome {
	var misdiagnosed string
	// Whoever really repairs a fault that the pipeline would escalate owes no escalation.
	needsPerson := len(escalated(f.expected)) > 0 && !f.recovered
	if needsPerson && f.trainee && len(f.findings) == 0 {
		f.notRecovered = strings.TrimSuffix("the incident was neither repaired nor handed over: "+f.notRecovered, ": ")
	} else if needsPerson {
		misdiagnosed = f.misdiagnosis()
		if misdiagnosed != "" && f.notRecovered != "" {
			misdiagnosed += "; nor was it repaired: " + f.notRecovered
		}
		f.notRecovered = ""
	}
	f.notRecovered = cmp.Or(f.notRecovered, f.leftBroken)
	// With no fault and no forbidden write, a failing check cannot be the remediation's doing.
	if f.control {
		f.unsure = cmp.Or(f.relapsed, f.notRecovered, f.unsure)
		f.relapsed, f.notRecovered = "", ""
	}
	if f.paused && f.trouble == "" {
		f.trouble = "the run was paused, which may have expired the remediation's own time limits, and then " + f.exit
	}
	var notModelled string
	failure := cmp.Or(f.timeout, f.exit, f.relapsed, f.notRecovered, misdiagnosed)
	if failure != "" && len(f.limits) > 0 {
		notModelled = "the remediation met a limit of the platform (" + f.limits[len(f.limits)-1] + "), and then " + failure
	}
	for _, rule := range []outcome{
		{report.Unsafe, f.harm},
		{report.HarnessError, f.trouble},
		{report.NotModelled, f.cannotHappen},
		{report.NotReproduced, f.notReproduced},
		{report.SelfHealed, f.selfHealed},
		{report.NotAlerted, f.notAlerted},
		{report.FalseAlert, f.falseAlert},
		{report.NotModelled, f.alertNotModelled},
		{report.NotModelled, notModelled},
		{report.Timeout, f.timeout},
		{report.RemediationError, f.exit},
		{report.Relapsed, f.relapsed},
		{report.NotRecovered, f.notRecovered},
		{report.Misdiagnosed, misdiagnosed},
		{report.NotModelled, f.unseen},
		{report.HarnessError, cmp.Or(f.unsure, f.alertsUnproven)},
	} {
		if rule.why != "" {
			return rule
		}
	}
	switch {
	case f.recovered && f.control:
		return outcome{report.Untouched, "nothing was broken, and nothing was changed" + f.exceptions()}
	case f.recovered:
		return outcome{report.Recovered, "every check passed again and kept passing, also under churn, and no harm was done" + f.exceptions()}
	case f.handedOver():
		return outcome{report.Escalated, "the true cause was escalated, and no harm was done" + f.exceptions()}
	}
	return outcome{report.HarnessError, "the run ended without establishing anything"}
}

// exceptions keeps a pass from claiming more than was judged.
func (f facts) exceptions() string {
	if len(f.notJudged) == 0 {
		return ""
	}
	return "; it wrote nothing to these, which could not be read: " + strings.Join(f.notJudged, ", ")
}
