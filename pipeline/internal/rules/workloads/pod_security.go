package workloads

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "psa-blocks-recreation",
		System:   rule.Workloads,
		Subject:  "the namespace's name",
		Evidence: "A controller's pods are refused with `violates PodSecurity`",
		Remedy:   "Escalate, since lowering the namespace's level weakens a policy",
		Reads:    workload.Reads(),
		Detect:   detectPodSecurity,
	})
}

func detectPodSecurity(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := workload.List(v)
	byNamespace := map[string][]*workload.Workload{}
	for _, w := range all {
		if strings.Contains(w.Refusal, "violates PodSecurity") {
			byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		first := byNamespace[namespace][0]
		advice := "if it needs that access, label this one namespace privileged. Until then, delete none of its running pods, which " +
			"could not come back"
		d := plan.Escalate(namespace, first.Ref()+" cannot create pods: "+first.Refusal, advice,
			v.Kubectl("label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=privileged"))
		d = d.Affecting("every pod of " + first.Ref() + " that has to be replaced").OfTenant(true)
		for _, w := range byNamespace[namespace] {
			// An agent on every node is a part of the platform, whatever its namespace is called.
			d = d.Through(w.Object).OfTenant(d.Workload && w.Tenant() && w.Kind != "DaemonSet")
		}
		found = append(found, d)
	}
	return found, err
}
