package nodes

import (
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const drainStuck = "drain-stuck"

func init() {
	rule.Register(rule.Rule{
		Cause:   drainStuck,
		System:  rule.Nodes,
		Symptom: true,
		Subject: "the node's name",
		Evidence: "A cordoned node has a pod that cannot be evicted, because it has two budgets or because another pod of its budget " +
			"is in trouble or cannot be created",
		Reads:  drainReads,
		Detect: rule.ForEach(blockages, diagnoseDrain),
	})
}

// diagnoseDrain passes over a budget that is only waiting for a replacement to start, which is how a drain is meant to work.
func diagnoseDrain(_ *access.View, b blockage) *plan.Diagnosis {
	switch node := b.pod.Spec.NodeName; {
	case b.overlaps != "":
		return new(b.escalate(node, "budget "+b.overlaps+" covers the pod too", "narrow one of the two selectors"))
	case b.trouble != nil && !b.neverAllows() && !b.holdsBrokenPod():
		return new(b.escalate(node, b.trouble.Words, "repair that pod first"))
	case b.refusal != "" && !b.neverAllows() && !b.holdsBrokenPod():
		return new(b.escalate(node, "another pod cannot be created: "+b.refusal, "let that pod be created first"))
	}
	return nil
}
