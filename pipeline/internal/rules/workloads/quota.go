package workloads

import (
	"regexp"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "quota-blocks-surge",
		System:   rule.Workloads,
		Subject:  "the ResourceQuota, as NAMESPACE/NAME",
		Evidence: "A Deployment is rolling out, and its extra pod is refused with `exceeded quota`",
		Remedy:   "Escalate, with the patch that rolls out without a surge",
		Reads:    workload.Reads(),
		Detect:   rule.ForEach(workload.List, diagnoseQuota),
	})
}

var exceededQuota = regexp.MustCompile(`exceeded quota: ([^,]+),`)

func diagnoseQuota(v *access.View, w *workload.Workload) *plan.Diagnosis {
	quota := exceededQuota.FindStringSubmatch(w.Refusal)
	// With no old pod left to replace, the quota is simply too small.
	if quota == nil || w.Deployment == nil || w.Deployment.Status.UpdatedReplicas >= w.Deployment.Status.Replicas {
		return nil
	}
	advice := "its owner can roll out without a surge, at the cost of one pod at a time, or ask for room for one more pod. Keep " +
		"the quota"
	d := plan.Escalate(w.Namespace+"/"+quota[1], "the rollout of "+w.Ref()+" is refused a new pod: "+w.Refusal, advice,
		v.Kubectl("patch", "-n", w.Namespace, w.Ref(), "-p",
			`{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}`))
	d = d.Through(plan.Object{Kind: "ResourceQuota", Namespace: w.Namespace, Name: quota[1]}, w.Object)
	return new(d.Affecting("the next release of " + w.Ref()).OfTenant(w.Tenant()))
}
