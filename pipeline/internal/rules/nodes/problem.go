package nodes

import (
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "node-problem",
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the node's name, or the word "nodes" for more than three`,
		Evidence: "A Ready node has a bad condition that is not the kubelet's, such as node-problem-detector's `KernelDeadlock`",
		Reads:    []string{"nodes", "events"},
		Detect:   detectProblems,
	})
}

// Agents also use conditions for plain facts, such as EtcdIsVoter and SysctlChanged, so the name has to say which way is bad.
var (
	badIfTrue  = regexp.MustCompile(`Problem|Deadlock|Read[oO]nly|Corrupt|Frequent|Unhealthy|Pressure|Unavailable|Fail|Error|Exhausted|Hung`)
	goodIfTrue = regexp.MustCompile(`.(Ready|Healthy)$`)
)

func detectProblems(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	return eachNode(v, "check its machine", func(node *corev1.Node) (string, corev1.NodeCondition) {
		if !workload.NodeReady(node) {
			return "", corev1.NodeCondition{}
		}
		for _, c := range node.Status.Conditions {
			bad := c.Status == corev1.ConditionTrue && badIfTrue.MatchString(string(c.Type)) ||
				c.Status == corev1.ConditionFalse && goodIfTrue.MatchString(string(c.Type))
			if bad && !pressures[c.Type] {
				return fmt.Sprintf("it has %s=%s (%s: %s)", c.Type, c.Status, c.Reason, c.Message), c
			}
		}
		return "", corev1.NodeCondition{}
	})
}
