package nodes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const unschedulable = "nodes-unschedulable"

func init() {
	rule.Register(rule.Rule{
		Cause:    unschedulable,
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the word "nodes"`,
		Evidence: "Nodes are cordoned or tainted, and either none is left for ordinary pods or pods are waiting for the cordoned ones",
		Reads:    workload.Reads(),
		Detect:   detectUnschedulable,
	})
}

func repels(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
}

func detectUnschedulable(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	nodes, _ := access.Nodes(v) // The index has read them.
	pods, _ := access.Pods(v)
	var cordoned []string
	for _, node := range nodes {
		if node.Spec.Unschedulable {
			cordoned = append(cordoned, node.Name)
		}
	}
	noneLeft := len(nodes) > 0 && len(rule.Where(nodes, repels)) == len(nodes)
	waiting := rule.Where(pods, func(pod *corev1.Pod) bool {
		why := workload.Condition(pod, corev1.PodScheduled).Message
		kept := strings.Contains(why, "were unschedulable") && len(cordoned) > 0 || noneLeft && strings.Contains(why, "untolerated taint")
		return pod.Spec.NodeName == "" && kept && index.TroubleOf(pod) != nil
	})
	var evidence []string
	if len(cordoned) > 0 {
		evidence = append(evidence, fmt.Sprintf("%d of %d nodes are cordoned: %s", len(cordoned), len(nodes), text.Some(cordoned)))
	}
	switch {
	case len(waiting) > 0:
		evidence = append(evidence, fmt.Sprintf("%d pods are waiting, and %s", len(waiting), index.TroubleOf(waiting[0]).Words))
	case noneLeft && len(cordoned) > 0:
		evidence = append(evidence, "no other node takes ordinary pods")
	default:
		return nil, nil
	}
	d := plan.Escalate(unschedulable, "nodes", strings.Join(evidence, "; "), "find out who set them aside, and why, before you undo it", v.Kubectl("get", "nodes"))
	return []plan.Diagnosis{d.Affecting("every new pod that needs one of them").Blaming(plan.AnyCauseIn(rule.Nodes), plan.AnyFindingOf(notReady))}, nil
}
