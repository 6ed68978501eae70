package workloads

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const rolloutStuck = "rollout-stuck"

func init() {
	rule.Register(rule.Rule{
		Cause:    rolloutStuck,
		System:   rule.Workloads,
		Symptom:  true,
		Subject:  "the Deployment, as NAMESPACE/NAME",
		Evidence: "A Deployment has passed its progress deadline, and none of its pods shows why",
		Reads:    workload.Reads(),
		Detect:   detectRollouts,
	})
}

func detectRollouts(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	for _, w := range index.Workloads {
		if w.Deployment == nil || w.Wanted == 0 || w.Refusal != "" || index.FirstTrouble(w) != nil {
			continue
		}
		for _, c := range w.Deployment.Status.Conditions {
			if c.Type != appsv1.DeploymentProgressing || c.Reason != "ProgressDeadlineExceeded" || finished(w.Deployment) {
				continue
			}
			d := plan.Escalate(rolloutStuck, w.Subject(), readiness(w)+": "+c.Message, "see the events of its newest ReplicaSet and pods",
				v.Kubectl("describe", "-n", w.Namespace, w.Ref()))
			for _, pod := range rule.Where(w.Pods, func(pod *corev1.Pod) bool { return !workload.Ready(pod) }) {
				d = d.Blaming(workload.Surroundings(pod)...)
			}
			found = append(found, d.Affecting("the next release of "+w.Ref()).Through(w.Object).OfTenant(w.Tenant()))
		}
	}
	return found, nil
}

// finished is true once the pods are there, or the rollout has been replaced. The condition can lag behind both.
func finished(d *appsv1.Deployment) bool {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	complete := d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.ReadyReplicas == wanted
	return complete || d.Status.ObservedGeneration < d.Generation
}
