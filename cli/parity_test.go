package cli

import (
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestParityComparesReasonsAndSymptomsButNotIdentifiers(t *testing.T) {
	run := func(reason report.Reason, symptom string) report.Run {
		return report.Run{Reason: reason, Symptom: symptom, Trial: &report.Trial{}}
	}
	embedded := run(report.Recovered, `volume "93be8296-2b82-45b9-9748-07af9425f620" failed. opId: "5e1a0058"`)
	for name, c := range map[string]struct {
		kind  report.Run
		agree bool
	}{
		"other identifiers": {run(report.Recovered, `volume "7efabd3f-f37b-4848-beb3-7503b6e4bc0a" failed. opId: "5e1a0044"`), true},
		"another symptom":   {run(report.Recovered, "connection refused"), false},
		"another reason":    {run(report.Relapsed, embedded.Symptom), false},
	} {
		if got := printParity(io.Discard, []report.Run{embedded, c.kind}); got != c.agree {
			t.Errorf("%s: agree = %t", name, got)
		}
	}
}

func TestParityExpectsThePipelineToEscalateWhatTheRunbookRepairs(t *testing.T) {
	g := NewWithT(t)
	r := commandLine(t, "parity")
	jobs, err := r.each([]string{"quota-blocks-surge"}, r.parityTrials)
	g.Expect(err).NotTo(HaveOccurred())
	mayRepair := map[string]bool{}
	for _, j := range jobs {
		mayRepair[j.Trial.Name] = j.Trial.MayRepair
	}
	g.Expect(jobs[0].Trial.Expected).To(Equal(report.Escalated))
	g.Expect(mayRepair).To(And(HaveKeyWithValue("pipeline", false), HaveKeyWithValue("runbook.sh", true)))
}
