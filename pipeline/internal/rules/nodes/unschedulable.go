package nodes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.NodesUnschedulable,
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the word "nodes"`,
		Evidence: "Pods keep waiting for nodes that are cordoned or tainted, or no node has taken ordinary pods for a quarter of an hour",
		Reads:    workload.Reads(),
		Detect:   detectUnschedulable,
	})
}

func repels(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// cordonedAt goes by the taint that controller-manager adds to a cordoned node. It is zero if the node has none yet.
func cordonedAt(node *corev1.Node) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			return taint.TimeAdded.Time
		}
	}
	return time.Time{}
}

// cordonTimes are the times of the first and the last cordon. Both are zero if the time of any cordon is unknown.
func cordonTimes(nodes []*corev1.Node) (first, last time.Time) {
	var times []time.Time
	for _, node := range nodes {
		if node.Spec.Unschedulable {
			times = append(times, cordonedAt(node))
		}
	}
	if len(times) == 0 || slices.ContainsFunc(times, time.Time.IsZero) {
		return time.Time{}, time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
}

// waitedBefore reports whether a pod already fitted nowhere before a cordon.
func waitedBefore(pod *corev1.Pod, cordon time.Time) bool {
	// The taint comes a moment after the cordon.
	const taintDelay = 10 * time.Second
	since := workload.Condition(pod, corev1.PodScheduled).LastTransitionTime
	return !since.IsZero() && since.Add(taintDelay).Before(cordon)
}

func detectUnschedulable(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	nodes, err := access.Nodes(v)
	if err != nil {
		return nil, err
	}
	pods, _ := access.Pods(v) // The index has read them.
	var cordoned []string
	for _, node := range nodes {
		if node.Spec.Unschedulable {
			cordoned = append(cordoned, node.Name)
		}
	}
	noneLeft := len(nodes) > 0 && len(rule.Where(nodes, repels)) == len(nodes)
	firstCordon, lastCordon := cordonTimes(nodes)
	waiting := rule.Where(pods, func(pod *corev1.Pod) bool {
		why := workload.Condition(pod, corev1.PodScheduled).Message
		kept := strings.Contains(why, "were unschedulable") && len(cordoned) > 0 || noneLeft && strings.Contains(why, "untolerated taint")
		kept = kept && (noneLeft || !waitedBefore(pod, firstCordon))
		return workload.Live(pod) && kept && index.Unscheduled(pod) != nil
	})
	var evidence []string
	if len(cordoned) > 0 {
		evidence = append(evidence, fmt.Sprintf("%d of %d nodes are cordoned: %s", len(cordoned), len(nodes), text.Some(cordoned)))
	}
	switch {
	case len(waiting) > 0:
		lasts, err := keepsWaiting(ctx, v, waiting[0])
		if !lasts {
			return nil, err
		}
		evidence = append(evidence, fmt.Sprintf("with %s waiting, pod %s %s", text.Count(len(waiting), "pod"), waiting[0].Name,
			index.Unscheduled(waiting[0]).Words))
	case noneLeft && !lastCordon.IsZero() && v.Since(lastCordon) > workload.MaintenanceTime:
		evidence = append(evidence, "no other node takes ordinary pods")
	default:
		return nil, nil
	}
	d := plan.Escalate("nodes", strings.Join(evidence, "; "),
		"find out who set them aside, and why, before you undo it", v.Kubectl("get", "nodes"))
	for _, node := range rule.Where(nodes, repels) {
		d.Leads = append(d.Leads, workload.ObjectOf("Node", node))
	}
	return []plan.Diagnosis{d.Affecting("every new pod that needs one of them").
		Blaming(plan.AnyCauseIn(rule.Nodes), plan.AnyFindingOf(rule.NodeNotReady), plan.AnyFindingOf(drainStuck))}, nil
}

// keepsWaiting watches a pod for longer than a second look does, since an upgrade cordons nodes for a moment.
func keepsWaiting(ctx context.Context, v *access.View, pod *corev1.Pod) (bool, error) {
	const looks = 4
	if v.Since(pod.CreationTimestamp.Time) > workload.StartUp {
		return true, nil
	}
	for range looks {
		lasts, err := access.Stays(ctx, v, pod, func(now *corev1.Pod) bool { return now.Spec.NodeName == "" })
		if !lasts {
			return false, err
		}
	}
	return true, nil
}
