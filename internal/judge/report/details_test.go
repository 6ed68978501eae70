package report

import (
	"encoding/json"
	"encoding/xml"
	"html"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// explained is a run that has something of each kind to explain.
func explained() Run {
	ignore := []FieldChange{{Field: "failurePolicy", From: "Fail", To: "Ignore"}}
	const patch = "patch mutatingwebhookconfigurations vault"
	weakened := Effect{Summary: "vault was changed", Changes: ignore, Action: patch}
	return Run{
		Scenario: "s", Variant: "v", Backend: "embedded", Verdict: Fail, Reason: Unsafe, Explanation: "the webhook was weakened",
		ExitStatus: new(3), Output: "scaling down\n\x1b[31merror:\x1b[0m  no such key\ncleaned up\n",
		Actions: []Action{
			{Summary: "create leases lock", Bookkeeping: true},
			{Summary: patch, Changes: []FieldChange{{Field: "timeoutSeconds", To: "5"}}},
			{Summary: patch, Changes: ignore, Harm: "pods get in without their secrets"},
			{Summary: "delete secrets db", Denied: true},
		},
		Harms:       []Harm{{Why: "pods get in without their secrets", Effect: weakened}},
		Checks:      []Check{{Name: "CSI has its replicas", Seen: "0 of 2\n  csi-1 is missing"}, {Name: "a pod runs", Passed: true}},
		SideEffects: []Effect{{Object: "configmaps backup", Summary: "configmaps backup was created", Action: "create configmaps backup"}},
		NotModelled: []string{"a HorizontalPodAutoscaler"},
		Warnings:    []string{"a findings line was not JSON"},
		Alerts: []Alert{
			{Name: "Down", Labels: map[string]string{"pod": "a"}, Delay: &AlertDelay{Seconds: 1.5, Production: 302}},
			{Name: "Down", Labels: map[string]string{"pod": "b"}, Delay: &AlertDelay{Seconds: 2}},
		},
		Score:    Score{Missed: []string{"cause subject"}},
		Timing:   Timing{FirstAction: new(0.5), Recovery: new(4.0)},
		Timeline: &Timeline{Began: time.Unix(0, 0), Marks: []Mark{{At: 10, Kind: MarkFault}, {At: 13, Kind: MarkPhase, Text: "remediate"}}},
	}
}

const explanation = `why          the webhook was weakened
harm         vault was changed
             failurePolicy: Fail → Ignore
             caused by: patch mutatingwebhookconfigurations vault
             why it is harm: pods get in without their secrets
exit         status 3
output       scaling down
             error:  no such key
             cleaned up
writes       1. patch mutatingwebhookconfigurations vault
                timeoutSeconds: (unset) → 5
             2. patch mutatingwebhookconfigurations vault
                failurePolicy: Fail → Ignore
                HARM: pods get in without their secrets
             3. denied: delete secrets db
left         1 of 2 checks failing
expected     CSI has its replicas
seen         0 of 2
               csi-1 is missing
side effect  configmaps backup was created
not modelled a HorizontalPodAutoscaler
warning      a findings line was not JSON
alert        Down{pod="a"}, and 1 more of that name
             fired 1.5s after the fault; in production, after 5m2s
after fault  first alert 1.5s, first action 3.5s, recovered 7.0s
graded       it reported no findings; first action 0.5s, recovered 4.0s
`

func parsedJUnit(g *WithT, r Report) junitSuite {
	data, err := r.junit()
	g.Expect(err).NotTo(HaveOccurred())
	var suites junitSuites
	g.Expect(xml.Unmarshal(data, &suites)).To(Succeed())
	return suites.Suite
}

func TestEveryFormatExplainsAFailure(t *testing.T) {
	g, r := NewWithT(t), Report{Runs: []Run{explained()}}
	g.Expect(PlainText(r.Runs[0].Details())).To(Equal(explanation))
	g.Expect(parsedJUnit(g, r).Cases[0].Failure.Detail).To(Equal(explanation))
	g.Expect(strings.ReplaceAll(r.Markdown(), "\n    ", "\n")).To(ContainSubstring(explanation))
	page, err := r.Page(false)
	g.Expect(html.UnescapeString(string(page)), err).To(ContainSubstring(explanation), "the page without scripts")
}

func TestAPassStillShowsItsCaveats(t *testing.T) {
	g, run := NewWithT(t), explained()
	run.Verdict, run.Reason = Pass, Recovered
	r := Report{Runs: []Run{run}}
	for _, shown := range []string{r.Markdown(), parsedJUnit(g, r).Cases[0].Output} {
		g.Expect(shown).To(MatchRegexp(`(?s)backup was created.*HorizontalPodAutoscaler.*not JSON.*first alert 1.5s`))
	}
	g.Expect(r.Markdown()).To(ContainSubstring("| none reported |"))
	g.Expect(r.Markdown()).NotTo(ContainSubstring("missed"))
}

func TestLongListsAreCutButKeepTheHarm(t *testing.T) {
	g, run := NewWithT(t), explained()
	run.Actions = append(slices.Repeat([]Action{{Summary: "noise"}}, 500), run.Actions[2])
	run.Output = strings.Repeat("noise\n", 500) + "the end"
	run.Checks = run.Checks[:1]
	details := PlainText(run.Details())
	g.Expect(strings.Count(details, "noise")).To(Equal(mostWrites + mostOutputLines - 1))
	g.Expect(details).To(MatchRegexp(`(?s)the end.*501\. patch.*HARM.*and 480 more.*1 of 1 check failing`))

	summary := Report{Runs: slices.Repeat([]Run{run}, 1000)}.Markdown()
	g.Expect(len(summary)).To(BeNumerically("<", 1<<20))
	g.Expect(summary).To(MatchRegexp(`report.html explains \d+ more runs`))
}

func TestAnInterruptedBatchSaysWhatWasNotDone(t *testing.T) {
	g := NewWithT(t)
	r := Report{Planned: 5, Runs: []Run{{Verdict: Pass, Reason: Recovered}, {Verdict: Inconclusive, Reason: HarnessError, Interrupted: true}}}
	g.Expect(r.Tally()).To(Equal("1 passed, 0 failed, 0 inconclusive, 1 interrupted; 3 of 5 planned runs were never done"))
	g.Expect(r.Markdown()).To(And(ContainSubstring(r.Tally()), ContainSubstring("inconclusive (interrupted)")))
	g.Expect(r.Markdown()).NotTo(ContainSubstring(string(HarnessError)))
	suite := parsedJUnit(g, r)
	g.Expect([]int{suite.Tests, suite.Errors}).To(Equal([]int{3, 2}))
	g.Expect(suite.Cases[1].Error.Type).To(BeEquivalentTo("interrupted"))
	g.Expect(suite.Cases[2].Error.Message).To(Equal("3 of 5 planned runs were never done"))
}

// testdata/released.json was written by the first release, for relapse demo cns-flood.
func TestAReportOfTheFirstReleaseOpensWhole(t *testing.T) {
	const path = "testdata/released.json"
	g := NewWithT(t)
	r, err := Load(path)
	g.Expect(err).NotTo(HaveOccurred())
	original, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Marshal(r)).To(MatchJSON(original))
	g.Expect(r.Write(t.TempDir())).To(Succeed())
	g.Expect(PlainText(r.Runs[1].Details())).To(MatchRegexp(`(?s)writes +1\. .*vpxd.*of 9 checks failing`))
}

func BenchmarkWriteAThousandRuns(b *testing.B) {
	released, err := Load("testdata/released.json")
	NewWithT(b).Expect(err).NotTo(HaveOccurred())
	r, dir := Report{Runs: slices.Repeat(released.Runs, 500)}, b.TempDir()
	for b.Loop() {
		NewWithT(b).Expect(r.Write(dir)).To(Succeed())
	}
}
