package nodes

import (
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "pdb-crashloop",
		System:   rule.Nodes,
		Subject:  "the disruption budget, as NAMESPACE/NAME",
		Evidence: "A cordoned node has a broken pod, and its budget refuses to evict it because broken pods have used the budget up",
		Remedy:   "Escalate, with the patch that lets unhealthy pods be evicted",
		Reads:    drainReads,
		Detect:   rule.ForEach(blockages, diagnoseBrokenPods),
	})
}

func diagnoseBrokenPods(_ *access.View, b blockage) *plan.Diagnosis {
	if !b.holdsBrokenPod() {
		return nil
	}
	why := fmt.Sprintf("the pod is not ready, and only %d of the %d that the budget wants are", b.budget.Status.CurrentHealthy,
		b.budget.Status.DesiredHealthy)
	if b.trouble != nil {
		why += "; " + b.trouble.Words
	}
	advice := "with its owner, let unhealthy pods be evicted. More replicas would only be more broken pods"
	patch := b.view.Kubectl("patch", "pdb", "-n", b.budget.Namespace, b.budget.Name, "--type=merge", "-p",
		`{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`)
	return new(b.escalate(b.subject(), why, advice, patch))
}
