package access

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyFailedAndSlowCallsAreCounted(t *testing.T) {
	samples, err := parseMetrics(strings.NewReader(`# TYPE apiserver_admission_webhook_admission_duration_seconds histogram
apiserver_admission_webhook_admission_duration_seconds_bucket{name="slow",le="1"} 3
apiserver_admission_webhook_admission_duration_seconds_bucket{name="slow",le="2.5"} 4
apiserver_admission_webhook_admission_duration_seconds_count{name="slow"} 10
apiserver_admission_webhook_rejection_count{error_type="no_error",name="strict"} 7
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="broken",operation="CREATE"} 2
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="broken",operation="UPDATE"} 1
apiserver_request_total{name="slow"} 99
`))
	metrics := Metrics{0: samples}
	failed := metrics.Sum("apiserver_admission_webhook_rejection_count", Labels{"error_type": "calling_webhook_error"})
	if err != nil || metrics.SlowCalls("slow") != 6 || failed != 3 {
		t.Errorf("got %+v, %v", metrics, err)
	}
}

func TestAContainerThatIsReadyForAMomentAfterItsBackoffIsCrashing(t *testing.T) {
	for running, want := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		status := corev1.ContainerStatus{
			Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-running))}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(time.Now().Add(-time.Hour))}},
		}
		if got := crashing(status, time.Now()); got != want {
			t.Errorf("after running for %s: got %t", running, got)
		}
	}
}
