package workloads

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   rule.PodsDisplaced,
		System:  rule.Workloads,
		Symptom: true,
		Weak:    true,
		Subject: "the workload or the pod, as NAMESPACE/NAME",
		Evidence: "In the last quarter of an hour a workload has lost three pods to preemption or eviction, or a pod that nothing " +
			"replaces has been evicted",
		Reads:  workload.Reads(),
		Detect: rule.ForEach(workload.List, diagnoseDisplaced),
	})
}

func diagnoseDisplaced(v *access.View, w *workload.Workload) *plan.Diagnosis {
	const lately, many = 15 * time.Minute, 3
	lost := rule.Where(w.Displaced, func(d workload.Displacement) bool { return v.Since(d.At) < lately })
	// Pods with a negative priority only hold room for others, and are meant to be preempted.
	placeholder := slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return ptr.Deref(pod.Spec.Priority, 0) < 0 })
	if len(lost) == 0 || len(lost) < many && w.Kind != "Pod" || w.Trouble != nil || placeholder {
		return nil
	}
	last, first := lost[0], lost[len(lost)-1]
	evidence := fmt.Sprintf("%s has lost %d of its pods in the last %s. Most lately, %s",
		w.Ref(), len(lost), rule.Age(v.Since(first.At)), last.Words)
	d := plan.Escalate(w.Subject(), evidence, "see what takes their room", v.Kubectl("get", "events", "-n", w.Namespace))
	d.Leads = last.Leads
	return new(d.Affecting("the users of " + w.Ref()).Through(w.Object).Blaming(last.Blames...).Since(first.At).OfTenant(w.Tenant()))
}
