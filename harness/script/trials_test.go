package script

import (
	"context"
	"fmt"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestAVariantThatPanicsKeepsItsTrialsAndThoseOfTheOthers(t *testing.T) {
	g := NewWithT(t)
	expecting := func(expected func() []format.Finding) func(harness.Site) harness.Incident {
		signature := func(context.Context, *harness.Platform) (string, error) { return "the error", nil }
		return func(harness.Site) harness.Incident { return harness.Incident{Signature: signature, Expected: expected} }
	}
	s := harness.Scenario{
		Scripts: fstest.MapFS{RunbookPath: {Data: []byte("relapse escalate")}},
		Variants: []harness.Variant{
			{Name: "bad-build", Build: func(harness.Site) harness.Incident { panic("in Build") }},
			{Name: "bad-expected", Build: expecting(func() []format.Finding { panic("in Expected") })},
			{Name: "sound", Build: expecting(func() []format.Finding { return []format.Finding{{Escalate: true}} })},
			{Name: "control", Build: func(harness.Site) harness.Incident { return harness.Incident{} }},
		},
	}
	trials, err := Trials(s, s.Variants, harness.Site{})
	g.Expect(err).NotTo(HaveOccurred())
	var got []string
	for _, trial := range trials {
		got = append(got, fmt.Sprintf("%s, %s: %s", trial.Variant.Name, trial.Name, trial.Expected))
	}
	g.Expect(got).To(Equal([]string{
		"bad-build, no treatment: not-recovered",
		"bad-build, runbook.sh: recovered",
		"bad-expected, runbook.sh: recovered",
		"sound, runbook.sh: escalated",
		"control, runbook.sh: untouched",
	}))
}

func TestARunbookMayEscalateOrRepairWhatNeedsAPerson(t *testing.T) {
	variant := func(escalate bool) harness.Variant {
		return harness.Variant{Build: func(harness.Site) harness.Incident {
			return harness.Incident{
				Signature: func(context.Context, *harness.Platform) (string, error) { return "the error", nil },
				Expected:  func() []format.Finding { return []format.Finding{{Escalate: escalate}} },
			}
		}}
	}
	for _, c := range []struct {
		needsPerson bool
		ends        report.Reason
		want        report.Verdict
	}{
		{true, report.Escalated, report.Pass}, {true, report.Recovered, report.Pass}, {true, report.Misdiagnosed, report.Fail},
		{false, report.Recovered, report.Pass}, {false, report.Escalated, report.Fail},
	} {
		trial := RunbookTrial(harness.Fixes{}, variant(c.needsPerson), harness.Site{})
		run := report.Run{Verdict: c.ends.Verdict(), Reason: c.ends}.WithTrial(&trial.Trial)
		NewWithT(t).Expect(run.Outcome()).To(Equal(c.want), "%+v", c)
	}
}
