package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
		Cause:   rule.PDBBlocksDrain,
		System:  rule.Nodes,
		Subject: "the disruption budget, as NAMESPACE/NAME",
		Evidence: "A cordoned node has a pod whose budget allows no disruption even when every pod is healthy, and no further pod is " +
			"on its way. An operator gets five minutes to move its own pod",
		Remedy: "Escalate to the workload's owner, who can add a replica or accept a pause",
		Reads:  drainReads,
		Detect: detectStrictBudgets,
	})
}

// operatorGrace is how long an operator may take to answer a cordon, as by making another member of a database its primary.
const operatorGrace = 5 * time.Minute

func detectStrictBudgets(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := blockages(v)
	found, unseen := rule.Each(all, diagnoseStrictBudget)
	return found, errors.Join(err, unseen)
}

func diagnoseStrictBudget(b blockage) (*plan.Diagnosis, error) {
	if !b.neverAllows() || b.overlaps != "" {
		return nil, nil
	}
	since := leavingSince(b.node)
	justLeaving := since.IsZero() || b.view.Since(since) < operatorGrace
	if b.operated() && justLeaving {
		return nil, plan.Unseen(fmt.Sprintf("whether budget %s will let node %s drain: an operator may be about to move pod %s",
			b.subject(), b.node.Name, b.pod.Name))
	}
	status := b.budget.Status
	wanted := text.Count(int(status.DesiredHealthy), "healthy pod")
	why := fmt.Sprintf("it wants %s of %d, so it can never allow a disruption", wanted, status.ExpectedPods)
	advice := "ask the owner of " + b.owner.Ref() +
		" to add a replica, or to loosen the budget. Deleting the pod or the node would take the service down"
	return new(b.escalate(b.subject(), why, advice)), nil
}

// operated is true if there is a sign of a program that may lift the blockage. Kubernetes' own controllers never do.
func (b blockage) operated() bool {
	owner := b.owner
	switch {
	case len(b.budget.OwnerReferences) > 0:
		return true
	case owner.Deployment != nil && len(owner.Deployment.OwnerReferences) > 0:
		return true
	case owner.StatefulSet != nil && len(owner.StatefulSet.OwnerReferences) > 0:
		return true
	case owner.Template != nil:
		// A label that the template lacks was put on the pod later, as the mark of a primary is, and can move to another pod.
		return !rule.Selects(b.budget.Spec.Selector, owner.Template.Labels)
	}
	return !slices.Contains([]string{"Pod", "Job", "ReplicaSet", "ReplicationController"}, owner.Kind)
}

// leavingSince is the earliest record of a node's cordon or removal. It is zero if the node has no such record yet.
func leavingSince(node *corev1.Node) time.Time {
	times := []time.Time{cordonedAt(node)}
	if node.DeletionTimestamp != nil {
		times = append(times, node.DeletionTimestamp.Time)
	}
	for _, taint := range node.Spec.Taints {
		// The cluster autoscaler gives its taint the time as a value.
		seconds, err := strconv.ParseInt(taint.Value, 10, 64)
		if taint.Key == workload.AutoscalerTaint && err == nil {
			times = append(times, time.Unix(seconds, 0))
		}
	}
	times = slices.DeleteFunc(times, time.Time.IsZero)
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
