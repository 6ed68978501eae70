package controlplane

import (
	"context"
	"fmt"
	"slices"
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
		Cause:   "scheduler-stalled",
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
	ignored := rule.Where(pods, untried)
	if len(ignored) == 0 {
		return nil, err
	}
	oldest := slices.MinFunc(ignored, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	stalled := v.Since(oldest.CreationTimestamp.Time) > patience
	if !stalled && leaseless(v) {
		stalled, err = access.Stays(ctx, v, oldest, untried)
	}
	if !stalled {
		return nil, err
	}
	evidence := fmt.Sprintf("there is neither a node nor a reason why not for %s, such as %s", text.Count(len(ignored), "pod"),
		client.ObjectKeyFromObject(oldest))
	d := plan.Escalate("kube-scheduler", evidence, "read the scheduler's log",
		v.Kubectl("logs", "-n", metav1.NamespaceSystem, "-l", "component=kube-scheduler", "--tail=20"))
	return []plan.Diagnosis{d.Affecting("every new pod").Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyCauseIn(rule.ControlPlane))}, nil
}
