package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// atSecondStep is a plan that was cut short.
func atSecondStep(subject string) *journal.Progress {
	repair := plan.Repair(subject, "it has expired",
		plan.Do(action.RenewCertificate{Host: subject}, "renew it", "it has expired"),
		plan.Do(action.AwaitLeaders{}, "wait for the leaders", "they are the proof")).Of(format.EtcdCertExpired)
	return &journal.Progress{Plan: repair, Began: ruletest.Now.Add(-time.Hour), Step: 1}
}

// look runs the rule with a copy of the journal on this machine, and one in the cluster. An empty copy is absent.
func look(t *testing.T, local, shared string) findings.Result {
	t.Helper()
	g := NewWithT(t)
	var cluster ruletest.Cluster
	if shared != "" {
		data := fmt.Sprintf("data: {journal.json: %q}", shared)
		cluster.Objects = []string{ruletest.Object("ConfigMap", "kube-system/"+journal.Name, data)}
	}
	systems := cluster.Start(t).Systems
	if local != "" {
		dir := journal.Open(systems, nil).Dir
		g.Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, "journal.json"), []byte(local), 0o600)).To(Succeed())
	}
	return findings.Look(t, systems)
}

func TestUnfinishedHeal(t *testing.T) {
	encode := func(open *journal.Progress, waiting ...*journal.Progress) string {
		data, err := json.Marshal(journal.Journal{Schema: journal.Schema, Sequence: 1, Open: open, Waiting: waiting})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return string(data)
	}
	const (
		damaged  = `{"schema": 1, "open": {`
		progress = `a heal began at 2024-05-01T11:00:00Z, and has got as far as "wait for the leaders"`
		loss     = "no copy of heal's journal can be read"
	)
	closed, open, two := encode(nil), encode(atSecondStep("a")), encode(atSecondStep("a"), atSecondStep("b"))
	for name, c := range map[string]struct {
		local, shared string
		subjects      []string
		evidence      string
		damageNoted   bool
	}{
		"no journal":                  {},
		"every plan has ended":        {local: closed, shared: closed},
		"an open plan":                {local: open, subjects: []string{"a"}, evidence: progress},
		"another machine's open plan": {shared: open, subjects: []string{"a"}, evidence: progress},
		"a plan that waits":           {local: two, subjects: []string{"a", "b"}, evidence: progress},
		"both copies are damaged":     {local: damaged, shared: damaged, subjects: []string{"journal"}, evidence: loss},
		"the only copy is damaged":    {local: damaged, subjects: []string{"journal"}, evidence: loss},
		"the local copy is damaged":   {local: damaged, shared: open, subjects: []string{"a"}, evidence: progress, damageNoted: true},
		"the shared copy is damaged":  {local: closed, shared: damaged, damageNoted: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			result := look(t, c.local, c.shared)
			var want []string
			for _, subject := range c.subjects {
				want = append(want, fmt.Sprintf("%s %s: escalate", format.HealUnfinished, subject))
			}
			g.Expect(result.Failures).To(BeEmpty())
			g.Expect(result.Summaries()).To(Equal(want))
			g.Expect(result.Evidence()).To(ContainSubstring(c.evidence))
			if c.damageNoted {
				g.Expect(result.Unseen).To(ConsistOf(HavePrefix("one copy is damaged, and the other was read: ")))
			} else {
				g.Expect(result.Unseen).To(BeEmpty())
			}
		})
	}
}
