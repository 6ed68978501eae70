package training

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestTheChecklistCannotBeMisread(t *testing.T) {
	g := NewWithT(t)
	checks := func(health report.Health) []report.Track {
		changes := []report.Change{{Health: health}}
		return report.BlindChecks([]report.Track{{Name: "a new pod runs", Public: true, Changes: changes}, {Name: "secret", Changes: changes}})
	}
	g.Expect(checklist(checks(report.Down))).To(Equal(`  ✗ Not true yet: a new pod runs
  ✗ At least one other check fails. It is not named, because its name would give the cause away.
Something is still broken. If you are stuck, try relapse hint.
`))
	g.Expect(checklist(checks(report.Healthy))).To(MatchRegexp(`(?s)✓ Works: a new pod runs.*✓ The other checks pass.*Everything works`))
}

func TestTheDebriefExplainsTheVerdict(t *testing.T) {
	var out strings.Builder
	drill := &Drill{Prose: terminal.Prose{Out: &out}, took: time.Minute}
	drill.console.Truth = []format.Finding{{Cause: format.ClusterDNSDown, Subject: "kube-system/kube-dns"}}
	changes := []report.FieldChange{{Field: "failurePolicy", From: "Fail", To: "Ignore"}}
	own := report.Run{
		Verdict: report.Fail, Reason: report.Unsafe,
		Findings: []format.Finding{{Cause: format.ClusterDNSDown, Subject: "coredns"}},
		Actions:  []report.Action{{Summary: "patch the webhook", Changes: changes, Harm: "it lets pods in"}},
		Harms:    []report.Harm{{Why: "Pods start without secrets.", Effect: report.Effect{Summary: "the webhook was weakened"}}},
		Checks:   []report.Check{{Name: "a pod gets its sidecar", Seen: "none"}},
	}
	own.Score = report.ScoreFindings(drill.console.Truth, own.Findings)
	drill.annotate(&own)
	drill.Debrief(own, report.Run{Verdict: report.Pass, Actions: []report.Action{{Summary: "scale kube-dns"}}})
	NewWithT(t).Expect(out.String()).To(MatchRegexp(`(?s)the subject is the DNS Service.*One of your changes did harm.*Time taken: 1m0s.*` +
		`these did not:\s+cluster-dns-down\s+coredns.*1\. patch the webhook +1\. scale kube-dns\n` +
		` +failurePolicy: Fail → Ignore\n +HARM: it lets.*` +
		`Harm: the webhook was weakened\nPods start without secrets.*✗ a pod gets its sidecar`))
}
