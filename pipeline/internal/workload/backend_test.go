package workload

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodIsOverdueOnlyIfItsDeploymentGaveUpOnIt(t *testing.T) {
	gaveUp := time.Now()
	for _, c := range []struct {
		reason  string
		created time.Time
		want    bool
	}{
		{"ProgressDeadlineExceeded", gaveUp.Add(-time.Minute), true},
		{"ProgressDeadlineExceeded", gaveUp.Add(time.Minute), false},
		{"ReplicaSetUpdated", gaveUp.Add(-time.Minute), false},
	} {
		progress := appsv1.DeploymentCondition{
			Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: c.reason, LastUpdateTime: metav1.NewTime(gaveUp),
		}
		w := &Workload{Deployment: &appsv1.Deployment{Status: appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{progress}}}}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(c.created)}}
		if got := overdue(w, pod); got != c.want {
			t.Errorf("%s, with a pod made %s after it: got %t", c.reason, c.created.Sub(gaveUp), got)
		}
	}
}
