package survey

import (
	"testing"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func TestOnlyTheNamedFindingOfAnotherSystemSettlesAQuestion(t *testing.T) {
	question := plan.Undecided{Subject: "policy", ExplainedBy: format.Finding{Cause: "strangers", Subject: "n/service"}}
	for finding, want := range map[format.Finding]bool{
		{Cause: "strangers", Subject: "n/service"}: true,
		{Cause: "strangers", Subject: "n/other"}:   false,
		{Cause: "crashing", Subject: "n/service"}:  false,
		{Cause: "crashing", Subject: "policy"}:     false,
	} {
		r := result{rule: rule.Rule{Cause: finding.Cause, System: rule.Workloads}, found: []plan.Diagnosis{{Findings: []format.Finding{finding}}}}
		if got := r.settles(question, rule.Webhooks); got != want {
			t.Errorf("%s %s: got %t", finding.Cause, finding.Subject, got)
		}
	}
}
