package etcd

import (
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const staleMember = "etcd-stale-member"

func init() {
	rule.Register(rule.Rule{
		Cause:    staleMember,
		System:   rule.Etcd,
		Subject:  "the member's host, such as master/1 or control-plane-1, or the member's name if it has none",
		Evidence: "A listed member takes no connection while the others have a leader, and its host is gone or its job or static pod has been stopped",
		Remedy:   "Escalate, since only a person can say that it will not come back",
		Detect:   rule.ForEach(absentees, diagnoseStale),
	})
}

func diagnoseStale(_ *access.View, a absentee) *plan.Diagnosis {
	why, advice := "no master is its host", "remove it"
	if a.host != "" {
		if a.stopped == "" || forgotten.MatchString(a.log) {
			return nil
		}
		why, advice = a.stopped, "start it, or remove it if it is gone for good"
		if a.empty {
			why = "its host has none of its data"
			advice = "remove it, unless its disk can be brought back. It cannot start without its data"
		}
	}
	evidence := fmt.Sprintf("member %s is still listed and takes no connection, and %s", a.Name, why)
	return new(a.escalate(evidence, advice+". Add no member before then, since that would raise the quorum"))
}
