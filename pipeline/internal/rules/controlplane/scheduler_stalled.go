package controlplane

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const schedulerStalled = "scheduler-stalled"

func init() {
	rule.Register(rule.Rule{
		Cause:    schedulerStalled,
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-scheduler"`,
		Evidence: "Pods have waited for two minutes, and the scheduler has not tried to place them",
		Reads:    []string{"pods"},
		Detect:   detectStalled,
	})
}

func detectStalled(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	const patience = 2 * time.Minute
	pods, err := access.Pods(v)
	ignored := rule.Where(pods, func(pod *corev1.Pod) bool {
		untried := pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 0 && pod.Spec.SchedulerName == corev1.DefaultSchedulerName
		return untried && workload.Live(pod) && v.Since(pod.CreationTimestamp.Time) > patience
	})
	if len(ignored) == 0 {
		return nil, err
	}
	evidence := fmt.Sprintf("%d pods, such as %s, have neither a node nor a reason why not", len(ignored), client.ObjectKeyFromObject(ignored[0]))
	d := plan.Escalate(schedulerStalled, "kube-scheduler", evidence, "read the scheduler's log",
		v.Kubectl("logs", "-n", metav1.NamespaceSystem, "-l", "component=kube-scheduler", "--tail=20"))
	return []plan.Diagnosis{d.Affecting("every new pod").Blaming(plan.AnyCauseIn(rule.Etcd))}, nil
}
