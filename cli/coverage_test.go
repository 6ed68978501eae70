package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
)

func TestCoverageHasAThirdState(t *testing.T) {
	g := NewWithT(t)
	doubts := []report.RuleDoubt{{Name: "BackupStale", Reason: "it is an age"}}
	page := []report.Alert{{Name: "Down", Delay: &report.AlertDelay{}}}
	g.Expect(coverageOf(report.Run{Reason: report.NotAlerted}).Status).To(Equal(statusUnpaged))
	g.Expect(coverageOf(report.Run{Reason: report.NotAlerted, CannotTell: doubts, Alerts: page}).Status).To(Equal(statusPages))
	g.Expect(coverageOf(report.Run{Reason: report.Untouched, CannotTell: doubts}).Status).To(Equal(statusCannotTell))

	result := coverageOf(report.Run{Scenario: "a", Variant: "b", Reason: report.NotAlerted, CannotTell: doubts})
	var out strings.Builder
	result.print(&out)
	g.Expect((&coverage{}).conclude(&out, []covered{result})).To(Succeed())
	g.Expect(out.String()).To(MatchRegexp(`(?s)^cannot tell +a/b\n +BackupStale +it is an age\n.*0 of 1 incidents.*cannot tell: a/b\n$`))
	g.Expect((&coverage{strict: true}).conclude(&out, []covered{result})).To(Equal(exit.With(exit.Inconclusive)))
}
