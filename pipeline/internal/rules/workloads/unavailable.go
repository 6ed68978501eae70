// Package workloads has the rules about pods that do not run and rollouts that do not finish.
package workloads

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "workload-unavailable",
		System:  rule.Workloads,
		Symptom: true,
		Subject: "the workload or the pod, as NAMESPACE/NAME",
		Evidence: "A pod keeps crashing, cannot get its image, a node, its network or its volumes, or has not been ready for five " +
			"minutes. " +
			"Or a controller is refused new pods",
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
	return rule.Each(failing, func(w *workload.Workload) (*plan.Diagnosis, error) {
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
		return new(d.Blaming(blamedObstacle(w)...)), nil
	})
}

func readiness(w *workload.Workload) string {
	return fmt.Sprintf("%s has %d of %d pods ready", w.Ref(), len(rule.Where(w.Pods, workload.Ready)), w.Wanted)
}

func refused(v *access.View, w *workload.Workload) plan.Diagnosis {
	blames := workload.BlamedByRefusal(w.Refusal)
	d := plan.Escalate(w.Subject(), readiness(w)+", and cannot create one: "+w.Refusal, "remove what refuses its pods",
		v.Kubectl("describe", "-n", w.Namespace, w.Ref()))
	return d.Affecting("the users of " + w.Ref()).Through(w.Object).Blaming(blames...).OfTenant(w.Tenant() && blames == nil)
}
