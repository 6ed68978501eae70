// Package nodes has the rules about nodes and their drains.
package nodes

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// fewNodes is how many nodes with one symptom are listed one by one. More than that are one outage.
const fewNodes = 3

func noNodes(nodes []*corev1.Node) error {
	if len(nodes) == 0 {
		return fmt.Errorf("%w: the cluster has no nodes", access.ErrNotConfigured)
	}
	return nil
}

// eachNode makes a symptom from what is wrong with each node, and the condition that shows it. wrong returns "" for a node that is fine.
func eachNode(v *access.View, advice string, wrong func(*corev1.Node) (string, corev1.NodeCondition)) ([]plan.Diagnosis, error) {
	nodes, err := access.Nodes(v)
	if err := cmp.Or(err, noNodes(nodes)); err != nil {
		return nil, err
	}
	var found []plan.Diagnosis
	var names []string
	var objects []plan.Object
	for _, node := range nodes {
		if evidence, c := wrong(node); evidence != "" {
			d := plan.Escalate(node.Name, evidence+lastWarning(v, node), advice, v.Kubectl("describe", "node", node.Name))
			d = d.Since(c.LastTransitionTime.Time)
			names, objects = append(names, node.Name), append(objects, workload.ObjectOf("Node", node))
			found = append(found, d.Affecting("the pods on that node").Through(workload.ObjectOf("Node", node)))
		}
	}
	if len(found) <= fewNodes {
		return found, err
	}
	evidence := fmt.Sprintf("%d of %d nodes have it: %s. On %s, %s", len(found), len(nodes), text.Some(names), names[0],
		found[0].Findings[0].Evidence)
	d := plan.Escalate("nodes", evidence, "look for what they share, such as a zone, a network or a certificate",
		v.Kubectl("get", "nodes", "-o", "wide"))
	return []plan.Diagnosis{d.Affecting("the pods on those nodes").Through(objects...).Since(found[0].Began)}, nil
}

// lastWarning is a clause that quotes a recent warning about a node. It is empty if there is none.
func lastWarning(v *access.View, node *corev1.Node) string {
	warnings, _ := access.Warnings(v) // The rules about workloads report the error.
	for _, w := range warnings {
		// Every kubelet gives these as it starts.
		routine := w.Reason == "InvalidDiskCapacity" || w.Reason == "CgroupV1"
		if w.About.Kind == "Node" && w.About.Name == node.Name && v.Since(w.Last) < workload.MaintenanceTime && !routine {
			return fmt.Sprintf("; %s ago an event said %s", rule.Age(v.Since(w.Last)), w)
		}
	}
	return ""
}
