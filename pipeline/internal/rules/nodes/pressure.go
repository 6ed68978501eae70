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
		Cause:    "node-under-pressure",
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the node's name, or the word "nodes" for more than three`,
		Evidence: "A Ready node is short of disk, memory or process ids, or has no network",
		Reads:    []string{"nodes"},
		Detect:   detectPressure,
	})
}

func detectPressure(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	kinds := []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure,
		corev1.NodeNetworkUnavailable}
	return eachNode(v, "it takes no new pods, and may evict those that it has", func(node *corev1.Node) string {
		for _, kind := range kinds {
			c := workload.NodeCondition(node, kind)
			// A new node has no routes yet.
			young := v.Since(node.CreationTimestamp.Time) < workload.JoinTime
			excused := kind == corev1.NodeNetworkUnavailable && (young || workload.Leaving(node))
			ready := workload.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
			if c.Status == corev1.ConditionTrue && !excused && ready {
				return fmt.Sprintf("it has %s (%s: %s)", kind, c.Reason, c.Message)
			}
		}
		return ""
	})
}
