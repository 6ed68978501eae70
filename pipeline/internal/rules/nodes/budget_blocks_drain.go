package nodes

import (
	"fmt"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const budgetBlocksDrain = "pdb-blocks-drain"

func init() {
	rule.Register(rule.Rule{
		Cause:    budgetBlocksDrain,
		System:   rule.Nodes,
		Subject:  "the disruption budget, as NAMESPACE/NAME",
		Evidence: "A cordoned node has a pod whose budget allows no disruption even when every pod is healthy",
		Remedy:   "Escalate to the workload's owner, who can add a replica or accept a pause",
		Reads:    drainReads,
		Detect:   eachBlockage(diagnoseStrictBudget),
	})
}

func diagnoseStrictBudget(b blockage) *plan.Diagnosis {
	if !b.neverAllows() || b.overlaps != "" {
		return nil
	}
	status := b.budget.Status
	wanted := text.Count(int(status.DesiredHealthy), "healthy pod")
	why := fmt.Sprintf("it wants %s of %d, so it can never allow a disruption", wanted, status.ExpectedPods)
	advice := "ask the owner of " + b.owner.Ref() +
		" to add a replica, or to loosen the budget. Deleting the pod or the node would take the service down"
	return new(b.escalate(budgetBlocksDrain, b.subject(), why, advice))
}
