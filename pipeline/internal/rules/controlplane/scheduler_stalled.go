package controlplane

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   rule.SchedulerStalled,
		System:  rule.ControlPlane,
		Symptom: true,
		Subject: `the word "kube-scheduler"`,
		Evidence: "Pods have waited for two minutes, and the scheduler has not tried to place them. Without leader election a second " +
			"look is enough",
		Reads:  []string{"pods", "leases.coordination.k8s.io"},
		Detect: detectStalled,
	})
}

func untried(pod *corev1.Pod) bool {
	ours := pod.Spec.SchedulerName == corev1.DefaultSchedulerName && len(pod.Spec.SchedulingGates) == 0
	return ours && workload.Live(pod) && pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 0
}

func detectStalled(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	const patience = 2 * time.Minute
	pods, err := access.Pods(v)
	// The scheduler is at work if it has placed a pod that came later. Whatever holds up an earlier one is then that pod's own trouble.
	var placed time.Time
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		// Other pods, such as static ones, are often made with their node's name.
		chosen := owner != nil && owner.Kind == "ReplicaSet" && pod.Spec.SchedulerName == corev1.DefaultSchedulerName && pod.Spec.NodeName != ""
		if chosen && pod.CreationTimestamp.After(placed) {
			placed = pod.CreationTimestamp.Time
		}
	}
	ignored := rule.Where(pods, func(pod *corev1.Pod) bool {
		return untried(pod) && !placed.After(pod.CreationTimestamp.Add(time.Second))
	})
	if len(ignored) == 0 {
		return nil, err
	}
	oldest := rule.Oldest(ignored)
	stalled := v.Since(oldest.CreationTimestamp.Time) > patience
	if !stalled && leaseless(v) {
		stalled, err = access.Stays(ctx, v, oldest, untried)
	}
	if !stalled {
		return nil, err
	}
	evidence := fmt.Sprintf("there is neither a node nor a reason why not for %s, such as %s", text.Count(len(ignored), "pod"),
		client.ObjectKeyFromObject(oldest))
	d := plan.Escalate("kube-scheduler", evidence, "read the scheduler's log", showLog(v, "kube-scheduler"))
	d = d.Since(oldest.CreationTimestamp.Time)
	return []plan.Diagnosis{d.Affecting("every new pod").Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyCauseIn(rule.ControlPlane))}, nil
}
