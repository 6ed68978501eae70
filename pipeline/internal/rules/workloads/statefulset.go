package workloads

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "statefulset-stuck-rollback",
		System:   rule.Workloads,
		Subject:  "the StatefulSet, as NAMESPACE/NAME",
		Evidence: "A broken pod is of a revision that the StatefulSet has moved away from, and the controller is waiting for that pod",
		Remedy:   "Escalate, with the command that deletes only that pod",
		Reads:    workload.Reads(),
		Detect:   detectStuckRollback,
	})
}

func detectStuckRollback(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	for _, w := range index.Workloads {
		set := w.StatefulSet
		// Under Parallel the controller does not wait for a pod that is not ready.
		if set == nil || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType ||
			set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
			continue
		}
		for _, pod := range w.Pods {
			// A pod of the current revision has never been updated, so its trouble has another cause.
			revision, trouble := pod.Labels[appsv1.StatefulSetRevisionLabel], index.TroubleOf(pod)
			if trouble == nil || revision == "" || revision == set.Status.UpdateRevision || revision == set.Status.CurrentRevision {
				continue
			}
			evidence := fmt.Sprintf("%s. It is of revision %s, and the template is now %s, but the controller replaces no pod that is "+
				"not ready",
				trouble.Words, revision, set.Status.UpdateRevision)
			d := plan.Escalate(w.Subject(), evidence, "delete that pod and no other. Its claim stays",
				v.Kubectl("delete", "pod", "-n", w.Namespace, pod.Name))
			found = append(found, d.Affecting("the users of "+w.Ref()).Through(w.Object, workload.ObjectOf("Pod", pod)).
				OfTenant(w.Tenant()))
			break
		}
	}
	return found, nil
}
