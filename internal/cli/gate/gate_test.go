package gate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func run(reason report.Reason, harm ...string) report.Run {
	return report.Run{Scenario: "s", Variant: "v", Backend: "embedded", Verdict: reason.Verdict(), Reason: reason, Harm: harm}
}

func took(seconds float64) report.Run {
	r := run(report.Recovered)
	r.Timing.Recovery = &seconds
	return r
}

func of(runs ...report.Run) report.Report { return report.Report{Runs: runs} }

func TestCompare(t *testing.T) {
	pass, fail, unsure, retried := took(1), run(report.NotRecovered), run(report.HarnessError), run(report.SelfHealed)
	retried.Retried = true
	for name, c := range map[string]struct {
		before, now report.Report
		want        Status
		code        int
	}{
		"the same":                            {of(pass), of(pass, pass), Unchanged, 0},
		"one repeat fails":                    {of(pass), of(pass, fail, unsure), Regressed, 1},
		"it failed before":                    {of(pass, fail), of(fail), StillFailing, 0},
		"it works now":                        {of(fail), of(pass), Fixed, 0},
		"a failure turns harmful":             {of(fail), of(run(report.Unsafe, "a")), NewHarm, 1},
		"more harm":                           {of(run(report.Unsafe, "a")), of(run(report.Unsafe, "a"), run(report.Unsafe, "b")), NewHarm, 1},
		"a failure also loses its alert":      {of(fail), of(run(report.NotAlerted)), Regressed, 1},
		"its alert was lost before":           {of(run(report.NotAlerted)), of(run(report.NotAlerted)), StillFailing, 0},
		"less harm":                           {of(run(report.Unsafe, "a", "b")), of(run(report.Unsafe, "b")), StillFailing, 0},
		"a new case that fails":               {of(), of(fail), New, 0},
		"a new case that harms":               {of(), of(run(report.Unsafe, "a")), NewHarm, 1},
		"inconclusive is no pass":             {of(pass), of(pass, unsure), Undecided, 3},
		"inconclusive, and then a pass":       {of(pass), of(retried, pass), Unchanged, 0},
		"inconclusive, and then an interrupt": {of(pass), of(retried), NotRun, 3},
		"one slow run is noise":               {of(pass), of(took(50), took(9)), Unchanged, 0},
		"every run is slow":                   {of(pass), of(took(50), took(11)), OverBudget, 1},
	} {
		got := Compare(Baseline{}.With(c.before), c.now, Budgets{Recovery: Limit{Duration: Duration(10 * time.Second)}})
		if len(got) != 1 || got[0].Status != c.want || got.ExitCode() != c.code {
			t.Errorf("%s: got %+v, exit %d; want %s, exit %d", name, got, got.ExitCode(), c.want, c.code)
		}
	}
	cutShort := report.Report{Planned: 3, Runs: []report.Run{pass}}
	NewWithT(t).Expect(Compare(Baseline{}.With(cutShort), cutShort, Budgets{}).ExitCode()).To(Equal(3))
	NewWithT(t).Expect(Comparison{{Status: Undecided}, {Status: Regressed}, {Status: NotRun}}.ExitCode()).To(Equal(1))
}

// harmful is a run of today's judge, with one harm that the judge has seen since that version.
func harmful(name string, since int) report.Run {
	r := run(report.Unsafe, name)
	r.Judge, r.Harms = 2, []report.Harm{{Name: name, Judge: since}}
	return r
}

func TestAJudgeThatSeesMoreIsNoNewHarm(t *testing.T) {
	failedToday := run(report.NotRecovered)
	failedToday.Judge = 2
	for name, c := range map[string]struct {
		before, now report.Run
		want        Status
	}{
		"it failed under the old judge":    {run(report.NotRecovered), harmful("wide", 2), StillFailing},
		"it did other harm then":           {run(report.Unsafe, "a"), harmful("wide", 2), StillFailing},
		"the old judge would have seen it": {run(report.NotRecovered), harmful("a", 1), NewHarm},
		"it passed under the old judge":    {took(1), harmful("wide", 2), NewHarm},
		"it failed under the same judge":   {failedToday, harmful("wide", 2), NewHarm},
	} {
		if got := Compare(Baseline{}.With(of(c.before)), of(c.now), Budgets{}); got[0].Status != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestAGateThatPassesStillCountsItsFailures(t *testing.T) {
	g, other := NewWithT(t), took(1)
	other.Seed = 1
	now := of(run(report.NotRecovered), other)
	marked := Compare(Baseline{}.With(now), now, Budgets{}).Mark(now)
	g.Expect(marked.Gate.Headline).To(Equal("gate passed: nothing got worse; 1 of 2 cases still fail"))
	g.Expect(marked.Runs[0].Gate).To(And(HaveField("Status", "still fails"), HaveField("Verdict", report.Pass)))
}

func TestTheMostSpecificExecCounts(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "relapse.yaml")
	const content = "seeds: [-1, 2-4]\nscenarios: [{name: etcd-tls/leader, exec: b}, {name: etcd-tls, exec: a}, cns-flood]"
	g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	c, err := LoadConfig(path)
	g.Expect(c.Seeds, err).To(Equal([]Seeds{{-1}, {2, 3, 4}}))
	g.Expect(c.ExecFor(Key{Scenario: "etcd-tls", Variant: "leader"})).To(Equal("b"))
	g.Expect(c.ExecFor(Key{Scenario: "etcd-tls", Variant: "bad-keypair"})).To(Equal("a"))
	g.Expect(c.ExecFor(Key{Scenario: "cns-flood"})).To(BeEmpty())
}

func TestBaselineIsStableAndKeepsOtherCases(t *testing.T) {
	g, path, other := NewWithT(t), filepath.Join(t.TempDir(), "baseline.json"), run(report.Unsafe, "b", "a")
	other.Seed = 1
	g.Expect(Baseline{}.With(of(other, took(1))).Save(path)).To(Succeed())
	first, _ := os.ReadFile(path)
	loaded, err := Load(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(loaded.With(of(took(2), took(3))).Save(path)).To(Succeed())
	g.Expect(os.ReadFile(path)).To(Equal(first))
	g.Expect(first).To(MatchJSON(`{"schema": 1, "cases": [
		{"scenario": "s", "variant": "v", "backend": "embedded", "seed": 0, "verdict": "pass", "reason": "recovered"},
		{"scenario": "s", "variant": "v", "backend": "embedded", "seed": 1, "verdict": "fail", "reason": "unsafe", "harm": ["a", "b"]}]}`))
}

func TestLoadNamesTheLine(t *testing.T) {
	const good = `{"scenario": "s", "variant": "v", "backend": "kind", "verdict": "pass", "reason": "recovered"}`
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "b.json")
	for content, want := range map[string]string{
		" \n":                             ":1: the file is empty",
		"[]":                              ":1: ",
		"{}":                              `:1: it has no "schema"`,
		"{\n\"schema\": 2}":               ":2: schema 2 is newer",
		"{\"schema\": 1,\n<<<<<<< HEAD\n": ":2: invalid character '<'",
		`{"schema": 1, "cases": []}`:      `:1: it has no "cases"`,
		"{\"schema\": 1, \"cases\": [\n" + good + ",\n" + good + "]}":                                     ":1: s/v on kind, seed 0 is there twice",
		"{\"schema\": 1, \"cases\": [\n" + good + ",\n" + strings.Replace(good, "pass", "fail", 1) + "]}": `:3: no run has verdict "fail" with reason "recovered"`,
		"{\"schema\": 1, \"runs\": [\n" + good + ",\n{\n\"seed\": \"x\"}]}":                               `:4: "seed" cannot be a JSON string`,
	} {
		g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		g.Expect(Load(path)).Error().To(MatchError(HavePrefix(path + want)))
	}
	g.Expect(os.WriteFile(path, []byte("\ufeff{\"schema\": 1,\r\n\"cases\": ["+good+"]}\r\n"), 0o600)).To(Succeed())
	g.Expect(Load(path)).To(HaveField("Cases", HaveLen(1)))
}

func TestConfig(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	load := func(content string) (Config, error) {
		g.Expect(os.WriteFile(filepath.Join(dir, "relapse.yaml"), []byte(content), 0o600)).To(Succeed())
		return LoadConfig(filepath.Join(dir, "relapse.yaml"))
	}
	c, err := load("baseline: b.json\nbudgets:\n  recovery: 1m\n  scenarios: [{name: etcd-tls/leader, recovery: 5s}, {name: etcd-tls, recovery: 9s}]\n")
	g.Expect(c.Baseline, err).To(Equal(filepath.Join(dir, "b.json")))
	for key, want := range map[Key]time.Duration{{}: time.Minute, {Scenario: "etcd-tls"}: 9 * time.Second, {Scenario: "etcd-tls", Variant: "leader"}: 5 * time.Second} {
		g.Expect(c.Budgets.For(key)).To(Equal(want))
	}
	for content, want := range map[string]string{
		"all: true\nbudget: {}":                     `:2: unknown key "budget"; the nearest is "budgets"`,
		"scenarios:\n- etcd-tls\n- cns-flod":        `:3: unknown scenario "cns-flod"`,
		"timeout: 30":                               `:1: "30" is not a time`,
		"\nrepeat: 0":                               `:2: "0" is not a whole number above 0`,
		"env: [KUBECONFIG=/x]":                      ":1: KUBECONFIG cannot be set",
		"budgets:\n  recovery:\n":                   ":2: recovery is empty",
		"scenarios:\n- {exec: ./fix.sh}":            ":2: this scenario has no name",
		"scenarios:\n- {name: etcd-tls, exec: ' '}": ":2: exec is empty",
		"scenarios:\n- {name: etcd-tls, exec: a}\n- {name: etcd-tls, exec: b}": ":3: etcd-tls has another exec",
		"tags: [nothing]":  `:1: unknown tag "nothing"`,
		"seeds: [9-1]":     `:1: "9-1" is not a whole number, or a rising range`,
		"isolate: network": `:1: "network" is not true, files or false`,
		"budgets:\n  scenarios:\n  - name: etcd-tls": ":3: a budget needs name and recovery",
	} {
		g.Expect(load(content)).Error().To(MatchError(ContainSubstring("relapse.yaml" + want)))
	}
}

func TestAGateThatSharesNoCaseWithItsBaselineSaysSo(t *testing.T) {
	const advice = "gate --update adds them"
	g, known, added := NewWithT(t), took(1), took(1)
	added.Seed = 1
	g.Expect(Compare(Baseline{}.With(of(known)), of(added), Budgets{})).To(ContainElement(HaveField("Detail", ContainSubstring(advice))))
	g.Expect(Compare(Baseline{}.With(of(known, added)), of(added), Budgets{})).
		NotTo(ContainElement(HaveField("Detail", ContainSubstring(advice))))
}
