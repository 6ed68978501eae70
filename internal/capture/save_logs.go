package capture

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	logLines       = 500
	mostLoggedPods = 500
)

// noteIfFailing keeps a pod that has failed, has restarted, or has a container that ran and is not ready.
func (s *saver) noteIfFailing(obj *unstructured.Unstructured) {
	var pod corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod) != nil || pod.Status.Phase == corev1.PodSucceeded {
		return
	}
	fails := func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 || !c.Ready && c.State.Waiting == nil }
	if slices.ContainsFunc(containersOf(&pod), fails) {
		s.failing = append(s.failing, &pod)
	}
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func (s *saver) saveLogs(ctx context.Context) error {
	if len(s.failing) > mostLoggedPods {
		s.leaveOut("the logs of %d failing pods beyond the first %d", len(s.failing)-mostLoggedPods, mostLoggedPods)
		s.failing = s.failing[:mostLoggedPods]
	}
	var denied []string
	// A node that does not answer would cost a whole timeout for each of its pods.
	silent := map[string]bool{}
	for _, pod := range s.failing {
		if silent[pod.Spec.NodeName] || slices.Contains(denied, pod.Namespace) {
			continue
		}
		logs, err := s.readLogs(ctx, pod)
		switch {
		case apierrors.IsForbidden(err):
			denied = append(denied, pod.Namespace)
		case err != nil:
			silent[pod.Spec.NodeName] = true
			s.leaveOut("the logs on node %s: %v", pod.Spec.NodeName, err)
			if err := s.tolerate(ctx, err); err != nil {
				return err
			}
		}
		if err := s.writeLogs(pod, logs); err != nil {
			return err
		}
	}
	if len(denied) > 0 {
		s.leaveOut("the logs that this user may not read, in %s", text.Some(denied))
	}
	return nil
}

type savedLog struct{ file, tail string }

func (s *saver) readLogs(ctx context.Context, pod *corev1.Pod) (logs []savedLog, err error) {
	for _, c := range containersOf(pod) {
		for _, instance := range []string{"current", "previous"} {
			options := &corev1.PodLogOptions{Container: c.Name, Previous: instance == "previous", Timestamps: true, TailLines: new(int64(logLines))}
			if options.Previous && c.RestartCount == 0 {
				continue
			}
			tail := tailbuf.New(longestTail + 1)
			stream, err := s.api.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
			if err == nil {
				_, err = io.Copy(tail, stream)
				_ = stream.Close()
			}
			switch {
			// The container has not started, or has gone since.
			case apierrors.IsBadRequest(err) || apierrors.IsNotFound(err):
			case err != nil:
				return logs, err
			default:
				logs = append(logs, savedLog{path.Join(c.Name, c.Name, "logs", instance+".log"), tail.String()})
			}
		}
	}
	return logs, nil
}

// writeLogs also writes the pod, which other tools look for beside its logs.
func (s *saver) writeLogs(pod *corev1.Pod, logs []savedLog) error {
	if len(logs) == 0 {
		return nil
	}
	folder := path.Join("namespaces", pod.Namespace, "pods", pod.Name)
	for _, log := range logs {
		scrubbed := s.scrub.text(log.tail)
		if scrubbed != log.tail {
			s.Redacted = append(s.Redacted, "the log "+path.Join(folder, log.file))
		}
		if err := s.write(path.Join(folder, log.file), []byte(lastLines(scrubbed, longestTail))); err != nil {
			return err
		}
		s.Logs++
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return fmt.Errorf("converting pod %s: %w", pod.Name, err)
	}
	data, err := yaml.Marshal(fields)
	if err != nil {
		return fmt.Errorf("encoding pod %s: %w", pod.Name, err)
	}
	return s.write(path.Join(folder, pod.Name+".yaml"), data)
}
