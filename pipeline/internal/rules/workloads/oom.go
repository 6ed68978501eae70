package workloads

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "operator-oom",
		System:   rule.Workloads,
		Subject:  "the workload, as NAMESPACE/NAME",
		Evidence: "A container of an operator, or of any other workload, keeps being `OOMKilled`",
		Remedy:   "Escalate, and say where the limit has to be raised so that it lasts",
		Reads:    workload.Reads(),
		Detect:   rule.ForEach(workload.List, diagnoseMemory),
	})
}

func diagnoseMemory(v *access.View, w *workload.Workload) *plan.Diagnosis {
	trouble := w.Trouble
	if trouble == nil || trouble.Exit == nil || trouble.Exit.Reason != "OOMKilled" {
		return nil
	}
	evidence, advice := trouble.Words, "it has no limit, so see what uses up its node's memory"
	for _, c := range slices.Concat(trouble.Pod.Spec.InitContainers, trouble.Pod.Spec.Containers) {
		if c.Name == trouble.Container && !c.Resources.Limits.Memory().IsZero() {
			evidence += ", and its limit is " + c.Resources.Limits.Memory().String()
			advice = "raise the limit in whatever installs it"
		}
	}
	command := v.Kubectl("describe", "-n", w.Namespace, w.Ref())
	if w.Deployment != nil && metav1.GetControllerOf(w.Deployment) != nil {
		owner := metav1.GetControllerOf(w.Deployment)
		advice = "raise the limit in its owner, the " + owner.Kind + ", which would revert an edit of the Deployment"
	}
	byOLM := w.Deployment != nil && w.Deployment.Labels["olm.owner"] != ""
	if byOLM {
		advice = "raise the limit in spec.config.resources of its Subscription, since OLM would revert an edit of the Deployment"
		command = v.Kubectl("get", "subscriptions.operators.coreos.com", "-n", w.Namespace)
	}
	d := plan.Escalate(w.Subject(), evidence, advice, command)
	d = d.Affecting("whatever " + w.Ref() + " serves or reconciles").Through(w.Object)
	return new(d.Since(trouble.Began).OfTenant(w.Tenant() && !byOLM))
}
