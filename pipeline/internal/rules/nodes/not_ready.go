package nodes

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.NodeNotReady,
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the node's name, or the word "nodes" for more than three`,
		Evidence: "A node is not Ready, or its kubelet has stopped renewing its lease. A new or a cordoned node gets some minutes",
		Reads:    []string{"nodes", "leases.coordination.k8s.io"},
		Detect:   detectNotReady,
	})
}

var nodeLeases = access.Every[*coordinationv1.Lease](&coordinationv1.LeaseList{}, nil, client.InNamespace(corev1.NamespaceNodeLease))

func detectNotReady(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	leases, leasesErr := nodeLeases(v)
	// The condition stays Ready for as long as controller-manager is down too, so the lease is a second witness.
	silent := map[string]time.Duration{}
	for _, lease := range leases {
		if lease.Spec.LeaseDurationSeconds != nil && access.Overdue(lease, v.LeaseTime()) > 0 {
			silent[lease.Name] = v.Since(lease.Spec.RenewTime.Time)
		}
	}
	var excused []plan.Diagnosis
	found, err := eachNode(v, "check its machine, and its kubelet's log", func(node *corev1.Node) (string, corev1.NodeCondition) {
		ready := workload.NodeCondition(node, corev1.NodeReady)
		switch {
		case ready.Status == corev1.ConditionTrue && silent[node.Name] > 0 && !workload.Leaving(node):
			return "its kubelet last renewed its lease " + rule.Age(silent[node.Name]) + " ago", corev1.NodeCondition{}
		case ready.Status == corev1.ConditionTrue:
			return "", ready
		}
		words := "its kubelet has never reported"
		if ready.Status != "" {
			words = fmt.Sprintf("it has not been Ready for %s (%s: %s)",
				rule.Age(v.Since(ready.LastTransitionTime.Time)), ready.Reason, ready.Message)
		}
		if workload.Excused(v, node) {
			d := plan.Escalate(node.Name, words, "it is new, or has been set aside")
			excused = append(excused, d.Through(workload.ObjectOf("Node", node)).InGrace(true))
			return "", ready
		}
		return words, ready
	})
	for i, d := range found {
		// A kubelet cannot report without etcd, and a deployment that waits for etcd leaves its workers stopped.
		found[i] = d.Blaming(plan.AnyCauseIn(rule.NSX), plan.AnyCauseIn(rule.Etcd), plan.AnyFindingOf(rule.EtcdNoLeader))
	}
	return append(found, excused...), errors.Join(err, rule.Optional("the nodes' leases", leasesErr))
}
