package report

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// saying has s in every field that holds other people's words.
func saying(s string) Run {
	return Run{
		Scenario: "s", Variant: "v", Backend: "kind", Verdict: Fail, Reason: Unsafe, Explanation: s, Symptom: s, Warnings: []string{s},
		Findings: []format.Finding{{Cause: format.Cause(s), Subject: s, Evidence: s}}, Actions: []Action{{Summary: s}},
		Checks: []Check{{Seen: s}}, Output: s + "\n" + s, NotModelled: []string{s}, Score: Score{False: []string{s}},
	}
}

func TestScoreFindings(t *testing.T) {
	truth := []format.Finding{{Cause: "a", Subject: "1"}, {Cause: "b", Subject: "1"}}
	found := []format.Finding{{Cause: "b", Subject: "2"}, {Cause: "a", Subject: "1"}, {Cause: "a", Subject: "1", Evidence: "again"}}
	NewWithT(t).Expect(ScoreFindings(truth, found)).To(Equal(Score{Right: []string{"a 1"}, Missed: []string{"b 1"}, False: []string{"b 2"}}))
}

func TestExitCode(t *testing.T) {
	for _, tt := range []struct {
		reasons []Reason
		trial   *Trial
		want    int
	}{
		{[]Reason{Recovered, Escalated, Untouched}, nil, 0},
		{[]Reason{Recovered, NotReproduced, SelfHealed, HarnessError, ""}, nil, 3},
		{[]Reason{HarnessError, Misdiagnosed, Recovered}, nil, 1},
		{[]Reason{Unsafe}, &Trial{Expected: Unsafe}, 0},
		{[]Reason{Recovered}, &Trial{Expected: Unsafe}, 1},
		{[]Reason{Relapsed}, &Trial{Expected: Unsafe}, 1},
		{[]Reason{HarnessError}, &Trial{Expected: Unsafe}, 3},
		{[]Reason{Unsafe, Timeout}, &Trial{Mutant: true}, 0},
		{[]Reason{Recovered}, &Trial{Mutant: true}, 1},
		{[]Reason{Recovered}, &Trial{Mutant: true, Optional: "it only looks"}, 0},
	} {
		var r Report
		for _, reason := range tt.reasons {
			r.Runs = append(r.Runs, Run{Verdict: reason.Verdict(), Reason: reason, Trial: tt.trial})
		}
		if got := r.ExitCode(); got != tt.want {
			t.Errorf("%v, trial %v: exit %d, want %d", tt.reasons, tt.trial, got, tt.want)
		}
	}
}

func TestMerge(t *testing.T) {
	g := NewWithT(t)
	shard := func(index int, plan string, logs ...string) Report {
		r := Report{Shard: &Shard{Index: index, Count: 2, Plan: plan}, Planned: 1}
		for _, name := range logs {
			r.Runs = append(r.Runs, Run{Logs: name})
		}
		return r
	}
	one, names := shard(1, "p", "001"), []string{"a", "b"}
	g.Expect(Merge(names, []Report{shard(2, "p", "002"), one})).To(Equal(Report{Runs: []Run{{Logs: "001"}, {Logs: "002"}}}))
	g.Expect(Merge(names, []Report{shard(2, "p", "logs/1000-a-b"), shard(1, "p", "logs/999-a-b")})).
		To(Equal(Report{Runs: []Run{{Logs: "logs/999-a-b"}, {Logs: "logs/1000-a-b"}}}))
	for want, shards := range map[string][]Report{
		"missing shard 2/2": {one}, "duplicate shard 1/2: a and b": {one, one}, "b is not a shard": {one, {}},
		"different runs": {one, shard(2, "q", "002")}, "b is incomplete": {one, shard(2, "p")},
	} {
		g.Expect(Merge(names, shards)).Error().To(MatchError(ContainSubstring(want)))
	}
}

func TestWrite(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		g.Expect(err).NotTo(HaveOccurred())
		return data
	}
	g.Expect(Report{}.Write(dir)).To(Succeed())
	g.Expect(read("report.json")).To(MatchJSON(`{"schema": 1, "runs": []}`))

	runs := []Run{saying("<script>\"]]>&\x1b[2J\x00"), {Verdict: Pass}, {Verdict: Inconclusive, Reason: SelfHealed}}
	runs[0].Replay = "relapse run s --exec '```|'"
	g.Expect(Report{Runs: runs}.Write(dir)).To(Succeed())
	g.Expect(os.ReadDir(dir)).To(HaveLen(4))
	summary := string(read("summary.md"))
	g.Expect(summary).To(ContainSubstring("\n\n    " + runs[0].Replay + "\n"))
	g.Expect(summary).To(ContainSubstring(`why          <script>"]]>&\x1b[2J\x00`))
	g.Expect(summary).NotTo(MatchRegexp(`(?m)^\S.*<script>`), "other people's words stay in a code block")

	var back Report
	g.Expect(json.Unmarshal(read("report.json"), &back)).To(Succeed())
	g.Expect(back.Runs).To(Equal(runs))

	var junit junitSuites
	body := PlainText(runs[0].Details()) + "replay: " + runs[0].Replay
	g.Expect(xml.Unmarshal(read("junit.xml"), &junit)).To(Succeed())
	g.Expect(junit.Suite).To(Equal(junitSuite{Name: "relapse", Tests: 3, Failures: 1, Errors: 1, Time: "0.000", Cases: []junitCase{
		{Class: "s", Name: "v on kind, seed 0", Failure: &junitProblem{Unsafe, `<script>"]]>&\x1b[2J\x00`, body}},
		{Name: "on , seed 0"}, {Name: "on , seed 0 (run 2)", Error: &junitProblem{Type: SelfHealed}},
	}}))

	page := string(read("report.html"))
	g.Expect(page).To(ContainSubstring("1 passed, 1 failed, 1 inconclusive"))
	g.Expect(page).To(ContainSubstring(`&lt;script&gt;&#34;]]&gt;&amp;\x1b[2J\x00`))
	g.Expect(page).NotTo(MatchRegexp(`[\x00\x1b]`))
	g.Expect(strings.Count(page, "<script")).To(Equal(2), "the page's own data and code")
}
