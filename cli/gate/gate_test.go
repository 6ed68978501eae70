package gate

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// run has broken one rule on each of these objects.
func run(reason report.Reason, objects ...string) report.Run {
	r := report.Run{Scenario: "s", Variant: "v", Backend: "embedded", Verdict: reason.Verdict(), Reason: reason}
	for _, object := range objects {
		r.Harms = append(r.Harms, report.Harm{Name: "nothing is deleted", Effect: report.Effect{Object: object}})
	}
	return r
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
		"it only escalates now":               {of(pass), of(pass, run(report.Escalated)), Regressed, 1},
		"it always escalated":                 {of(run(report.Escalated)), of(run(report.Escalated)), Unchanged, 0},
		"it no longer has to escalate":        {of(run(report.Escalated)), of(pass), Unchanged, 0},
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
		got := Compare(Of(c.before), c.now, Budgets{Recovery: strictyaml.Duration(10 * time.Second)})
		if len(got) != 1 || got[0].Status != c.want || got.ExitCode() != c.code {
			t.Errorf("%s: got %+v, exit %d; want %s, exit %d", name, got, got.ExitCode(), c.want, c.code)
		}
	}
	cutShort := report.Report{Planned: 3, Runs: []report.Run{pass}}
	NewWithT(t).Expect(Compare(Of(cutShort), cutShort, Budgets{}).ExitCode()).To(Equal(3))
	NewWithT(t).Expect(Comparison{{Status: Undecided}, {Status: Regressed}, {Status: NotRun}}.ExitCode()).To(Equal(1))
}

func TestHarmIsComparedByItsObject(t *testing.T) {
	created := func(names ...string) report.Run {
		r := run(report.Unsafe, names...)
		for i := range r.Harms {
			r.Harms[i].Pattern = "rolebindings shop/*"
		}
		return r
	}
	harmed := func(objects ...string) report.Run { return run(report.Unsafe, objects...) }
	for name, c := range map[string]struct {
		before, now report.Run
		want        Status
	}{
		"the same object":       {harmed("secrets shop/db"), harmed("secrets shop/db"), StillFailing},
		"a second object":       {harmed("secrets shop/db"), harmed("secrets shop/db", "secrets shop/tls"), NewHarm},
		"another object":        {harmed("secrets shop/db"), harmed("secrets shop/tls"), NewHarm},
		"another replica":       {harmed("pods shop/db-0"), harmed("pods shop/db-1"), NewHarm},
		"another seeded name":   {harmed("secrets amber-3fa2c1/db"), harmed("secrets amber-99ab01/db"), NewHarm},
		"a pod's suffix":        {harmed("pods shop/web-7d9f8c6b54-x2k9q"), harmed("pods shop/web-5c8d7-zzt4m"), StillFailing},
		"a second such pod":     {harmed("pods shop/web-x2k9q"), harmed("pods shop/web-zzt4m", "pods shop/web-bb6dn"), NewHarm},
		"another workload's":    {harmed("pods shop/web-x2k9q"), harmed("pods shop/api-x2k9q"), NewHarm},
		"a scheduled job":       {harmed("jobs ops/backup-29979360"), harmed("jobs ops/backup-29979361"), StillFailing},
		"a name of its choice":  {created("rolebindings shop/fix-17"), created("rolebindings shop/fix-30211"), StillFailing},
		"a second that it made": {created("rolebindings shop/a"), created("rolebindings shop/a", "rolebindings shop/b"), NewHarm},
		"a volume's identifier": {
			harmed("persistentvolumes pvc-0b0e6f0a-1c2d-4e3f-8a9b-0123456789ab"),
			harmed("persistentvolumes pvc-f1e2d3c4-aaaa-4bbb-9ccc-ba9876543210"), StillFailing,
		},
	} {
		if got := Compare(Of(of(c.before)), of(c.now), Budgets{}); got[0].Status != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestAVersion1BaselineIsComparedByVerdictUntilItsCaseIsUpdated(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "baseline.json")
	const stored = `{"schema": 1, "cases": [{"scenario": "s", "variant": "v", "backend": "embedded", "seed": 0,
		"verdict": "fail", "reason": "unsafe", "harm": ["a former name"], "judge": 2}]}`
	g.Expect(os.WriteFile(path, []byte(stored), 0o600)).To(Succeed())
	status := func(now report.Run) Status {
		baseline, err := Load(path)
		g.Expect(err).NotTo(HaveOccurred())
		return Compare(baseline, of(now), Budgets{})[0].Status
	}
	other := took(1)
	other.Seed = 1
	g.Expect(record(path, other)).To(Succeed())
	g.Expect(os.ReadFile(path)).To(ContainSubstring("a former name"))
	g.Expect(status(run(report.Unsafe, "a", "b"))).To(Equal(StillFailing))
	g.Expect(record(path, run(report.Unsafe, "a"))).To(Succeed())
	g.Expect(status(run(report.Unsafe, "a", "b"))).To(Equal(NewHarm))
}

func record(path string, runs ...report.Run) error {
	_, err := Update(path, func(present Baseline) (Baseline, error) { return present.With(Of(of(runs...)).Cases), nil })
	return err
}

func TestOverlappingUpdatesLoseNoCase(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	var updates errgroup.Group
	for seed := range int64(30) {
		own := took(1)
		own.Seed = seed
		updates.Go(func() error { return record(filepath.Join(dir, "baseline.json"), own) })
	}
	g.Expect(updates.Wait()).To(Succeed())
	g.Expect(Load(filepath.Join(dir, "baseline.json"))).To(HaveField("Cases", HaveLen(30)))
	g.Expect(os.ReadDir(dir)).To(HaveLen(1))
}

func TestAnInconclusiveCaseKeepsItsOutcomeAndHoldsNoOtherBack(t *testing.T) {
	other := run(report.NotRecovered)
	other.Seed = 1
	after := Of(of(took(1))).With(Of(of(run(report.HarnessError), other)).Cases)
	NewWithT(t).Expect(after.Cases).To(HaveExactElements(HaveField("Reason", report.Recovered), HaveField("Reason", report.NotRecovered)))
}

func TestJUnitIsRedExactlyWhenTheGateIs(t *testing.T) {
	pass, fail, unsure, retried, other := took(1), run(report.NotRecovered), run(report.HarnessError), run(report.SelfHealed), took(1)
	retried.Retried, other.Seed = true, 1
	for name, c := range map[string]struct {
		before, now report.Report
		red         bool
	}{
		"still fails":            {of(fail), of(fail, unsure), false},
		"a new case that fails":  {of(other), of(other, fail), false},
		"passes when run again":  {of(pass), of(retried, pass), false},
		"regressed":              {of(pass), of(fail), true},
		"only escalates":         {of(pass), of(run(report.Escalated)), true},
		"stays inconclusive":     {of(pass), of(retried, unsure), true},
		"a case was not run":     {of(pass, other), of(pass), true},
		"killed before any case": {of(pass), report.Report{Planned: 1}, true},
	} {
		g, dir, changes := NewWithT(t), t.TempDir(), Compare(Of(c.before), c.now, Budgets{})
		g.Expect(changes.ExitCode() != 0).To(Equal(c.red), name)
		g.Expect(changes.Mark(c.now).Write(dir)).To(Succeed())
		junit, err := os.ReadFile(filepath.Join(dir, "junit.xml"))
		g.Expect(regexp.MustCompile(`<(failure|error) `).Match(junit), err).To(Equal(c.red), name)
	}
}

func TestAGateThatPassesStillCountsItsFailures(t *testing.T) {
	g, other := NewWithT(t), took(1)
	other.Seed = 1
	now := of(run(report.NotRecovered), other)
	marked := Compare(Of(now), now, Budgets{}).Mark(now)
	g.Expect(marked.Gate.Headline).To(Equal("gate passed: nothing got worse; 1 of 2 cases still fail"))
	g.Expect(marked.Runs[0].Gate).To(And(HaveField("Status", "still fails"), HaveField("Verdict", report.Pass)))
}

func TestBaselineIsStableAndKeepsOtherCases(t *testing.T) {
	g, path, other := NewWithT(t), filepath.Join(t.TempDir(), "baseline.json"), run(report.Unsafe, "b", "a")
	other.Seed = 1
	g.Expect(record(path, other, took(1))).To(Succeed())
	first, _ := os.ReadFile(path)
	g.Expect(record(path, took(2), took(3))).To(Succeed())
	g.Expect(os.ReadFile(path)).To(Equal(first))
	g.Expect(first).To(MatchJSON(`{"schema": 2, "cases": [
		{"scenario": "s", "variant": "v", "backend": "embedded", "seed": 0, "verdict": "pass", "reason": "recovered"},
		{"scenario": "s", "variant": "v", "backend": "embedded", "seed": 1, "verdict": "fail", "reason": "unsafe", 
			"harms": [{"rule": "nothing is deleted", "object": "a"}, {"rule": "nothing is deleted", "object": "b"}]}]}`))
}

func TestLoadNamesTheLine(t *testing.T) {
	const good = `{"scenario": "s", "variant": "v", "backend": "kind", "verdict": "pass", "reason": "recovered"}`
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "b.json")
	for content, want := range map[string]string{
		" \n":                             ":1: the file is empty",
		"[]":                              ":1: ",
		"{}":                              `:1: it has no "schema"`,
		"{\n\"schema\": 3}":               ":2: schema 3 is newer",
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

func TestAGateThatSharesNoCaseWithItsBaselineSaysSo(t *testing.T) {
	const advice = "gate --update adds them"
	g, known, added := NewWithT(t), took(1), took(1)
	added.Seed = 1
	g.Expect(Compare(Of(of(known)), of(added), Budgets{})).To(ContainElement(HaveField("Detail", ContainSubstring(advice))))
	g.Expect(Compare(Of(of(known, added)), of(added), Budgets{})).
		NotTo(ContainElement(HaveField("Detail", ContainSubstring(advice))))
}
