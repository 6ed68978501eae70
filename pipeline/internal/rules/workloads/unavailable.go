// Package workloads has the rules about pods that do not run and rollouts that do not finish.
package workloads

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   rule.WorkloadUnavailable,
		System:  rule.Workloads,
		Symptom: true,
		Subject: "the workload or the pod, as NAMESPACE/NAME",
		Evidence: "A pod keeps crashing or being killed by a probe, has lost its readiness, cannot get its image, a node, its network or " +
			"its volumes, or has not been ready for five minutes. Or a controller is refused new pods",
		Reads:  workload.Reads(),
		Detect: detectUnavailable,
	})
}

// mostLogs limits how many workloads have their logs read. Those of the platform come first.
const mostLogs = 10

func detectUnavailable(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	failing := rule.Where(index.Workloads, func(w *workload.Workload) bool { return w.Refusal != "" || w.Trouble != nil })
	failing = slices.Concat(rule.Where(failing, func(w *workload.Workload) bool { return !w.Tenant() }),
		rule.Where(failing, (*workload.Workload).Tenant))
	withLogs := failing[:min(len(failing), mostLogs)]
	found, err := rule.Each(failing, func(w *workload.Workload) (*plan.Diagnosis, error) {
		trouble := w.Trouble
		if trouble == nil {
			return new(refused(v, w).Blaming(blamedObstacle(w)...)), nil
		}
		words := trouble.Words
		if slices.Contains(withLogs, w) {
			words = index.WithLog(ctx, trouble)
		}
		d := plan.Escalate(w.Subject(), readiness(w)+": "+words, "see the pod's events and log",
			v.Kubectl("describe", "pod", "-n", w.Namespace, trouble.Pod.Name))
		d = d.Affecting("the users of " + w.Ref()).Through(w.Object).Blaming(trouble.Blames...).OfTenant(w.Tenant() && !trouble.Platform)
		if w.Kind != "Pod" {
			d = d.Through(workload.ObjectOf("Pod", trouble.Pod))
		}
		d.Leads = trouble.Leads
		return new(d.Through(trouble.Needs...).Blaming(blamedObstacle(w)...).Since(trouble.Began)), nil
	})
	return append(found, starting(ctx, v, index)...), errors.Join(err, index.Lacks)
}

// starting has the workloads that lack ready pods, and show no failure yet.
func starting(ctx context.Context, v *access.View, index *workload.Index) (pending []plan.Diagnosis) {
	const mostPendingLogs = 3
	for _, w := range index.Workloads {
		unready := rule.Where(w.Pods, func(pod *corev1.Pod) bool { return workload.Live(pod) && !workload.Ready(pod) })
		short := len(rule.Where(w.Pods, workload.Ready)) < int(w.Wanted) && v.Covers(w.Namespace, capture.Pods) == nil
		if w.Trouble != nil || w.Refusal != "" || w.Kind == "Job" || !short && len(unready) == 0 {
			continue
		}
		trouble := &workload.Trouble{Words: readiness(w)}
		if len(unready) > 0 {
			pod := unready[0]
			trouble.Pod, trouble.Began = pod, workload.UnreadySince(pod)
			awaits := index.Awaits(pod)
			trouble.Words += fmt.Sprintf(": pod %s has not been ready for %s%s", pod.Name, rule.Age(v.Since(trouble.Began)), awaits)
			if awaits != "" && len(pending) < mostPendingLogs {
				trouble.Container = workload.UnreadyContainer(pod)
			}
		}
		d := plan.Escalate(w.Subject(), index.WithLog(ctx, trouble), "look again if that lasts")
		pending = append(pending, d.Through(w.Object).Since(trouble.Began).OfTenant(w.Tenant()).InGrace(true))
	}
	return pending
}

func readiness(w *workload.Workload) string {
	return fmt.Sprintf("%s has %d of %d pods ready", w.Ref(), len(rule.Where(w.Pods, workload.Ready)), w.Wanted)
}

func refused(v *access.View, w *workload.Workload) plan.Diagnosis {
	blames := workload.BlamedByRefusal(w.Refusal)
	d := plan.Escalate(w.Subject(), readiness(w)+", and cannot create one: "+w.Refusal, "remove what refuses its pods",
		v.Kubectl("describe", "-n", w.Namespace, w.Ref()))
	if w.Deployment != nil {
		d = d.Since(action.Condition(w.Deployment, appsv1.DeploymentReplicaFailure).LastTransitionTime.Time)
	}
	return d.Affecting("the users of " + w.Ref()).Through(w.Object).Blaming(blames...).OfTenant(w.Tenant() && blames == nil)
}
