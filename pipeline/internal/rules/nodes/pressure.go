package nodes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.NodeUnderPressure,
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the node's name, or the word "nodes" for more than three`,
		Evidence: "A Ready node is short of disk, memory or process ids, or has no network",
		Reads:    []string{"nodes", "events"},
		Detect:   detectPressure,
	})
}

// pressures are the conditions that Kubernetes itself gives a node that is Ready.
var pressures = map[corev1.NodeConditionType]bool{
	corev1.NodeDiskPressure: true, corev1.NodeMemoryPressure: true, corev1.NodePIDPressure: true, corev1.NodeNetworkUnavailable: true,
}

func detectPressure(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	const advice = "it turns away some or all new pods, and may evict those that it has"
	return eachNode(v, advice, func(node *corev1.Node) (string, corev1.NodeCondition) {
		for _, c := range node.Status.Conditions {
			// A new node has no routes yet.
			young := v.Since(node.CreationTimestamp.Time) < workload.JoinTime
			excused := c.Type == corev1.NodeNetworkUnavailable && (young || workload.Leaving(node))
			if pressures[c.Type] && c.Status == corev1.ConditionTrue && !excused && workload.NodeReady(node) {
				return fmt.Sprintf("it has %s (%s: %s)", c.Type, c.Reason, c.Message), c
			}
		}
		return "", corev1.NodeCondition{}
	})
}
