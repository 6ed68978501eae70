package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.PodNetworkFailing,
		System:   rule.Workloads,
		Symptom:  true,
		Subject:  `the word "pods"`,
		Evidence: "Pods of several workloads cannot get a sandbox",
		Reads:    workload.Reads(),
		Detect:   detectNetwork,
	})
}

func detectNetwork(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := workload.List(v)
	var nodes []string
	var first *workload.Trouble
	for _, w := range all {
		if trouble := w.Trouble; trouble != nil && slices.Contains(trouble.Blames, plan.AnyFindingOf(rule.PodNetworkFailing)) {
			nodes, first = append(nodes, trouble.Pod.Spec.NodeName), cmp.Or(first, trouble)
		}
	}
	if len(nodes) < 2 {
		return nil, err
	}
	evidence := fmt.Sprintf("pods of %d workloads cannot get a sandbox, on %s: %s", len(nodes), text.Some(rule.Distinct(nodes)),
		first.Words)
	d := plan.Escalate("pods", evidence, "read the log of the network plugin's agent on those nodes",
		v.Kubectl("get", "daemonsets", "-A"))
	for _, node := range rule.Distinct(nodes) {
		d.Leads = append(d.Leads, plan.Object{Kind: "Node", Name: node})
	}
	return []plan.Diagnosis{d.Affecting("every new pod on those nodes").Since(first.Began).Blaming(plan.AnyCauseIn(rule.NSX))}, nil
}
