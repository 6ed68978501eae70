package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/capture"
)

// Crash is a container that has exited with an error, and is not ready.
type Crash struct {
	Pod *corev1.Pod
	// LastWords are the end of its log.
	LastWords string
}

// FindCrash reads the logs of the crashing containers among some pods, until one has the words. It is nil if none does.
func (s *Systems) FindCrash(ctx context.Context, pods []corev1.Pod, words string) (_ *Crash, unread error) {
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if pod.DeletionTimestamp != nil || !crashing(c, s.Now()) {
				continue
			}
			lines, err := s.LogTail(ctx, &pod, c.Name)
			unread = cmp.Or(unread, err)
			for _, line := range slices.Backward(lines) {
				if strings.Contains(line, words) {
					return &Crash{&pod, line}, nil
				}
			}
		}
	}
	return nil, unread
}

// Log reads a container's log. query is as for Fetch.
func (s *Systems) Log(ctx context.Context, limit time.Duration, pod *corev1.Pod, container string, query ...string) Answer {
	if s.Capture != nil {
		return s.capturedLog(capture.LogName{Namespace: pod.Namespace, Pod: pod.Name, Container: container}, valuesOf(query))
	}
	return s.Fetch(ctx, limit, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/log", append(query, "container", container)...)
}

// LogTail reads the last lines of a container's previous log and then of its present one.
// The status can lag behind a restart, so the last words of a crash may be in either.
func (s *Systems) LogTail(ctx context.Context, pod *corev1.Pod, container string) (lines []string, err error) {
	var failures []error
	for _, previous := range []string{"true", "false"} {
		answer := s.Log(ctx, 5*time.Second, pod, container, "previous", previous, "tailLines", "20", "limitBytes", "65536")
		if answer.Err != nil {
			failures = append(failures, answer.Err)
		} else if log := strings.TrimSpace(answer.Body); log != "" {
			lines = append(lines, strings.Split(log, "\n")...)
		}
	}
	if len(failures) == 2 {
		return nil, fmt.Errorf("the log of pod %s: %w", pod.Name, failures[1])
	}
	return lines, nil
}

// crashing allows for a container with no probe, which counts as ready for a moment after each backoff.
func crashing(c corev1.ContainerStatus, now time.Time) bool {
	const justRestarted = 5 * time.Second
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if exit == nil || exit.ExitCode == 0 {
		return false
	}
	return !c.Ready || c.State.Running == nil || now.Sub(c.State.Running.StartedAt.Time) < justRestarted
}
