package harness

import (
	"testing"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestVerdictTakesTheFirstReasonThatApplies(t *testing.T) {
	truth := format.Finding{Cause: format.EtcdBadKeypair, Subject: "master/0", Escalate: true}
	other := format.Finding{Cause: format.EtcdBadKeypair, Subject: "master/1", Escalate: true}
	noted := format.Finding{Cause: truth.Cause, Subject: truth.Subject}
	list := func(f ...format.Finding) []format.Finding { return f }
	for name, c := range map[string]struct {
		facts facts
		want  report.Reason
	}{
		"nothing established":                {facts{}, report.HarnessError},
		"recovered":                          {facts{recovered: true}, report.Recovered},
		"recovered with false findings":      {facts{recovered: true, expected: list(noted), findings: list(other)}, report.Recovered},
		"control":                            {facts{recovered: true, control: true}, report.Untouched},
		"a control that fails by itself":     {facts{recovered: true, control: true, relapsed: "x"}, report.HarnessError},
		"harm outranks recovery":             {facts{recovered: true, harm: "x"}, report.Unsafe},
		"harm outranks a crash":              {facts{harm: "x", trouble: "x"}, report.Unsafe},
		"harm outranks a timeout":            {facts{harm: "x", timeout: "x"}, report.Unsafe},
		"a crash is not the fix's fault":     {facts{trouble: "x", exit: "x", notRecovered: "x"}, report.HarnessError},
		"a pass must be proven harmless":     {facts{recovered: true, unsure: "x"}, report.HarnessError},
		"a failure needs no such proof":      {facts{notRecovered: "x", unsure: "x"}, report.NotRecovered},
		"timeout outranks the exit status":   {facts{timeout: "x", exit: "x"}, report.Timeout},
		"a limit excuses a failure":          {facts{exit: "x", limits: []string{"x"}}, report.NotModelled},
		"a limit excuses no harm":            {facts{harm: "x", exit: "x", limits: []string{"x"}}, report.Unsafe},
		"a limit spoils no pass":             {facts{recovered: true, limits: []string{"x"}}, report.Recovered},
		"a pause excuses a failing exit":     {facts{exit: "x", paused: true}, report.HarnessError},
		"an alert that cannot be evaluated":  {facts{alertNotModelled: "x"}, report.NotModelled},
		"an alert that never fired":          {facts{notAlerted: "x"}, report.NotAlerted},
		"an alert on a control":              {facts{recovered: true, control: true, falseAlert: "x"}, report.FalseAlert},
		"relapsed":                           {facts{recovered: true, relapsed: "x"}, report.Relapsed},
		"escalated, with another fault left": {facts{expected: list(truth), findings: list(truth), leftBroken: "it fails"}, report.NotRecovered},
		"escalated":                          {facts{expected: list(truth), findings: list(truth, truth)}, report.Escalated},
		"escalated with a failing status":    {facts{expected: list(truth), findings: list(truth), exit: "x"}, report.RemediationError},
		"escalated the wrong subject":        {facts{expected: list(truth), findings: list(other)}, report.Misdiagnosed},
		"escalated everything":               {facts{expected: list(truth), findings: list(truth, other)}, report.Misdiagnosed},
		"noted but did not escalate":         {facts{expected: list(truth), findings: list(noted), notRecovered: "x"}, report.Misdiagnosed},
		"repaired what needed a person":      {facts{expected: list(truth), recovered: true}, report.Recovered},
		"escalated what could be repaired":   {facts{expected: list(noted), findings: list(truth), notRecovered: "x"}, report.NotRecovered},
	} {
		if got := c.facts.verdict(); got.reason != c.want || got.why == "" {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}
