package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.RolloutStuck,
		System:   rule.Workloads,
		Symptom:  true,
		Subject:  "the Deployment, as NAMESPACE/NAME",
		Evidence: "A Deployment has passed its progress deadline, and its pods show no failure",
		Reads:    workload.Reads(),
		Detect:   rule.ForEach(workload.List, diagnoseRollout),
	})
}

func diagnoseRollout(v *access.View, w *workload.Workload) *plan.Diagnosis {
	if w.Deployment == nil || w.Wanted == 0 || w.Refusal != "" || w.Trouble != nil {
		return nil
	}
	c := action.Condition(w.Deployment, appsv1.DeploymentProgressing)
	if c.Reason != deploymentutil.TimedOutReason || finished(w.Deployment) {
		return nil
	}
	d := plan.Escalate(w.Subject(), readiness(w)+": "+c.Message, "see the events of its newest ReplicaSet and pods",
		v.Kubectl("describe", "-n", w.Namespace, w.Ref()))
	for _, pod := range rule.Where(w.Pods, func(pod *corev1.Pod) bool { return !workload.Ready(pod) }) {
		d = d.Blaming(workload.Surroundings(pod)...)
	}
	return new(d.Affecting("the next release of " + w.Ref()).Through(w.Object).OfTenant(w.Tenant()))
}

// finished is true once the pods are there, or the rollout has been replaced. The condition can lag behind both.
func finished(d *appsv1.Deployment) bool {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	complete := d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.ReadyReplicas == wanted
	return complete || d.Status.ObservedGeneration < d.Generation
}
