package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

var drainReads = workload.Reads("poddisruptionbudgets.policy")

var budgets = access.Every[*policyv1.PodDisruptionBudget](&policyv1.PodDisruptionBudgetList{}, nil)

// blockage is a disruption budget that refuses the eviction of a pod from a node that is being emptied.
type blockage struct {
	view   *access.View
	budget *policyv1.PodDisruptionBudget
	node   *corev1.Node
	pod    *corev1.Pod
	owner  *workload.Workload
	// trouble is about one of the pods that the budget covers, if any has some. The blocked pod comes first.
	trouble *workload.Trouble
	// overlaps names a second budget of the same pod. The API server evicts no pod that has two.
	overlaps string
	// planned is how many pods the budget will cover once their controllers have made them all.
	planned int32
	// refusal is the error with which a controller fails to make one of those pods.
	refusal string
}

var blockages = access.Shared(func(_ context.Context, v *access.View) (found []blockage, err error) {
	nodes, err := access.Nodes(v)
	draining := map[string]*corev1.Node{}
	for _, node := range rule.Where(nodes, workload.Leaving) {
		draining[node.Name] = node
	}
	if len(draining) == 0 {
		return nil, err
	}
	index, indexErr := workload.All(v)
	all, budgetsErr := budgets(v)
	if err := errors.Join(indexErr, budgetsErr); err != nil {
		return nil, err
	}
	for _, budget := range all {
		if b := blockageOf(index, budget, all, draining); b != nil {
			b.view = v
			found = append(found, *b)
		}
	}
	return found, nil
})

func blockageOf(
	index *workload.Index, budget *policyv1.PodDisruptionBudget, all []*policyv1.PodDisruptionBudget, draining map[string]*corev1.Node,
) *blockage {
	var (
		covered []*corev1.Pod
		planned int32
		refusal string
	)
	for _, w := range index.In(budget.Namespace) {
		// A drain leaves a DaemonSet's pods where they are.
		if w.Kind == "DaemonSet" {
			continue
		}
		own := rule.Where(w.Pods, func(pod *corev1.Pod) bool { return covers(budget, pod) })
		covered = append(covered, own...)
		// A rollout's surge has more pods than are wanted, and an eviction leaves fewer for a moment.
		count := int32(len(own))
		if w.Template != nil && rule.Selects(budget.Spec.Selector, w.Template.Labels) {
			count = max(count, w.Wanted)
			refusal = cmp.Or(refusal, w.Refusal)
		}
		planned += count
	}
	var found *blockage
	for _, pod := range covered {
		// The API server evicts a pending pod whatever its budget says.
		node := draining[pod.Spec.NodeName]
		if node == nil || pod.Status.Phase == corev1.PodPending {
			continue
		}
		b := &blockage{
			budget: budget, node: node, pod: pod, owner: index.Of(pod), trouble: index.TroubleOf(pod), planned: planned, refusal: refusal,
		}
		for _, other := range all {
			if other.Name > budget.Name && covers(other, pod) {
				b.overlaps = other.Name
			}
		}
		if (b.overlaps != "" || refuses(budget, pod)) && (found == nil || found.trouble == nil && b.trouble != nil) {
			found = b
		}
	}
	for _, pod := range covered {
		if found != nil && found.trouble == nil {
			found.trouble = index.TroubleOf(pod)
		}
	}
	return found
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return budget.Namespace == pod.Namespace && workload.Live(pod) && rule.Selects(budget.Spec.Selector, pod.Labels)
}

// refuses follows https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go.
func refuses(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	status := budget.Status
	if status.DisruptionsAllowed > 0 || status.ObservedGeneration < budget.Generation {
		return false
	}
	if workload.Ready(pod) {
		return true
	}
	healthy := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	return !healthy && ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) != policyv1.AlwaysAllow
}

// neverAllows is true if the budget would refuse even with every pod healthy, those that are on their way included.
func (b blockage) neverAllows() bool {
	status := b.budget.Status
	// A budget that expects no pod is one whose pods the disruption controller cannot count, and more pods do not help that.
	spareComes := status.ExpectedPods > 0 && b.planned > status.DesiredHealthy
	return workload.Ready(b.pod) && status.DesiredHealthy >= status.ExpectedPods && !spareComes
}

// holdsBrokenPod is true if the blocked pod serves nobody, and will not get better.
func (b blockage) holdsBrokenPod() bool {
	if b.overlaps != "" || workload.Ready(b.pod) {
		return false
	}
	// A pod that keeps crashing shows no trouble while it runs, but unlike one that is only starting it has restarted.
	restarted := slices.ContainsFunc(b.pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
	return b.trouble != nil || restarted && b.budget.Status.CurrentHealthy == 0
}

func (b blockage) escalate(subject, why, advice string, commands ...string) plan.Diagnosis {
	evidence := fmt.Sprintf("node %s is cordoned or being removed, and budget %s does not allow the eviction of pod %s: %s",
		b.pod.Spec.NodeName, b.budget.Name, b.pod.Name, why)
	commands = append(commands, b.view.Kubectl("describe", "pdb", "-n", b.budget.Namespace, b.budget.Name))
	d := plan.Escalate(subject, evidence, advice, commands...).
		Affecting("the drain of " + b.pod.Spec.NodeName + ", and any upgrade that waits for it")
	return d.Through(workload.ObjectOf("PodDisruptionBudget", b.budget), b.owner.Object)
}

func (b blockage) subject() string { return b.budget.Namespace + "/" + b.budget.Name }
