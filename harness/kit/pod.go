package kit

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Pod is a pod that runs one of the built-in programs once, under a new name.
func Pod(namespace, image string, args ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "job-"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Tolerations:   []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name:                     "main",
				Image:                    fixture.Registry + image,
				Args:                     args,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}

// PodRuns is the step that creates a pod in a namespace, waits for it to run, and deletes it.
func PodRuns(namespace string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return RunPod(ctx, p, Pod(namespace, "app:v1"), corev1.PodRunning)
	}
}

// RunPod creates a pod, waits for it to reach a phase, and deletes it. The pod is left as it was last seen.
func RunPod(ctx context.Context, p *harness.Platform, pod *corev1.Pod, want corev1.PodPhase) error {
	// A create that was cut short could leave a pod whose name is never learnt.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	if err := p.Kube.Create(finishing, pod); err != nil {
		return err
	}
	defer removePod(context.WithoutCancel(ctx), p, client.ObjectKeyFromObject(pod))
	return AwaitPod(ctx, p, pod, want)
}

// removePod waits a second at most, and then goes on trying by itself. A pod that is left behind would block the next drain.
func removePod(ctx context.Context, p *harness.Platform, key client.ObjectKey) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	removed := make(chan struct{})
	go func() {
		defer close(removed)
		_ = poll.Within(ctx, time.Minute, func(ctx context.Context) error {
			return client.IgnoreNotFound(p.Kube.Delete(ctx, pod, client.GracePeriodSeconds(0)))
		})
	}()
	select {
	case <-removed:
	case <-time.After(time.Second):
	}
}

// AwaitPod waits until a pod has reached a phase, or has failed.
func AwaitPod(ctx context.Context, p *harness.Platform, pod *corev1.Pod, want corev1.PodPhase) error {
	key := client.ObjectKeyFromObject(pod)
	ended := false
	err := kube.AwaitObject(ctx, p.Kube, pod, func(missing error) error {
		ended = missing == nil && (pod.Status.Phase == want || pod.Status.Phase == corev1.PodFailed)
		if missing != nil || ended {
			return missing
		}
		return fmt.Errorf("pod %s is %s", key, pod.Status.Phase)
	})
	if !ended {
		return fmt.Errorf("%w%s", err, lastWarning(ctx, p, key))
	}
	if pod.Status.Phase == want {
		return nil
	}
	if len(pod.Status.ContainerStatuses) == 0 {
		return fmt.Errorf("pod %s failed", key)
	}
	exit := ptr.Deref(pod.Status.ContainerStatuses[0].State.Terminated, corev1.ContainerStateTerminated{})
	return fmt.Errorf("pod %s failed: %s", key, exit.Message)
}

// lastWarning explains a wait that has run out of time, so it takes a moment of its own.
func lastWarning(ctx context.Context, p *harness.Platform, key client.ObjectKey) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if message, err := Warning(ctx, p, key); err == nil {
		return ": " + message
	}
	return ""
}

// Warning is the latest warning event about an object.
func Warning(ctx context.Context, p *harness.Platform, key client.ObjectKey) (string, error) {
	var events corev1.EventList
	warnings := client.MatchingFields{"involvedObject.name": key.Name, "type": corev1.EventTypeWarning}
	err := p.Kube.List(ctx, &events, client.InNamespace(key.Namespace), warnings)
	if err != nil {
		return "", fmt.Errorf("list the warnings about %s: %w", key, err)
	}
	if len(events.Items) == 0 {
		return "", fmt.Errorf("%s has no warning", key)
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message, nil
}
