package survey

import (
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func TestOnlyTheNamedFindingOfAnotherSystemSettlesAQuestion(t *testing.T) {
	question := plan.Undecided{Subject: "policy", ExplainedBy: format.Finding{Cause: "strangers", Subject: "n/service"}}
	for name, want := range map[string]bool{
		"strangers n/service": true, "strangers n/other": false, "crashing n/service": false, "crashing policy": false,
	} {
		cause, subject, _ := strings.Cut(name, " ")
		finding := format.Finding{Cause: format.Cause(cause), Subject: subject}
		r := result{rule: rule.Rule{Cause: finding.Cause, System: rule.Workloads}, found: []plan.Diagnosis{{Findings: []format.Finding{finding}}}}
		if got := r.settles(question, rule.Webhooks); got != want {
			t.Errorf("%s %s: got %t", finding.Cause, finding.Subject, got)
		}
	}
}
