package terminal

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func verdict(run report.Run) string {
	var out strings.Builder
	run.Scenario, run.Variant, run.Backend, run.Verdict = "s", "v", "embedded", run.Reason.Verdict()
	Verdict(&out, Style{}, run, "logs/001")
	return out.String()
}

func TestAFailedScriptIsExplained(t *testing.T) {
	NewWithT(t).Expect(verdict(report.Run{
		Reason: report.RemediationError, Explanation: "the remediation ended with exit status 1",
		ExitStatus: new(1), Output: "error: no such VM\x1b[2J\a\nall cleaned up\n", Replay: "relapse run s --exec 'a  b'",
		Actions: []report.Action{{Summary: "scale csi", Changes: []report.FieldChange{{Field: "replicas", From: "2", To: "0"}}}},
		Checks:  []report.Check{{Name: "CSI has its replicas", Seen: "0 of 2"}},
	})).To(Equal(`fail (remediation-error) s/v on embedded, seed 0, in 0.0s
      why      the remediation ended with exit status 1
      exit     status 1
      output   error: no such VM\a
               all cleaned up
      writes   1. scale csi
                  replicas: 2 → 0
      left     1 of 1 check failing
      expected CSI has its replicas
      seen     0 of 2
      logs     logs/001
      replay   relapse run s --exec 'a  b'
`))
}

func TestAPassShowsOnlyWhatMustBeKnown(t *testing.T) {
	NewWithT(t).Expect(verdict(report.Run{
		Reason: report.Recovered, Explanation: "all is well", ExitStatus: new(0), Output: "done",
		Score: report.Score{Missed: []string{"cause subject"}}, Timing: report.Timing{Recovery: new(2.0)},
		SideEffects: []report.Effect{{Summary: "a backup was left"}}, NotModelled: []string{"an autoscaler"},
	})).To(Equal(`pass (recovered) s/v on embedded, seed 0, in 0.0s
      side effect a backup was left
      not modelled an autoscaler
      graded   it reported no findings; recovered 2.0s
`))
}

func TestADemosWrongFixSaysWhyItFailed(t *testing.T) {
	g := NewWithT(t)
	run := report.Run{Reason: report.Unsafe, Explanation: "quorum was lost", Trial: &report.Trial{Name: "wrong.sh", Expected: report.Unsafe}}
	g.Expect(verdict(run)).To(HaveSuffix("wrong.sh, as expected\n"))
	run.Scenes = []report.Scene{{Title: "The wrong fix"}}
	g.Expect(verdict(run)).To(ContainSubstring("why      quorum was lost"))
}

func TestTheViewShowsAlertsAndOutput(t *testing.T) {
	var out strings.Builder
	view := NewView(&out, Style{}, "heading")
	view.Show(report.Event{Alert: &report.Alert{Name: "DNSDown"}})
	view.Output("  indented\a\n")
	NewWithT(t).Expect(out.String()).To(Equal("heading\n      alert    DNSDown\n      │   indented\\a\n"))
}
