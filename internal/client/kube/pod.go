package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// LatestWarnings has the last of the events for each object.
func LatestWarnings(events []corev1.Event) map[types.UID]corev1.Event {
	latest := map[types.UID]corev1.Event{}
	for _, event := range events {
		known := latest[event.InvolvedObject.UID]
		if event.Type == corev1.EventTypeWarning && !event.LastTimestamp.Before(&known.LastTimestamp) {
			latest[event.InvolvedObject.UID] = event
		}
	}
	return latest
}

// WhyNotReady finishes a sentence that begins with the pod's name. stuck says that only a change to something else can help it.
func WhyNotReady(pod *corev1.Pod, warning corev1.Event) (why string, stuck bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "cannot be scheduled: " + strings.Split(condition.Message, " preemption: ")[0], true
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		exit, waiting := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated), c.State.Waiting
		if exit != nil && !c.Ready && (exit.ExitCode != 0 || c.RestartCount > 0) {
			why = fmt.Sprintf("fails: its container %s exits with status %d (%s)", c.Name, exit.ExitCode, exit.Reason)
			if exit.Message != "" {
				why += ": " + text.LastLine(exit.Message)
			}
			return why, c.RestartCount > 1 || pod.Status.Phase == corev1.PodFailed
		}
		if waiting != nil && waiting.Message != "" {
			return fmt.Sprintf("cannot start its container %s: %s: %s", c.Name, waiting.Reason, waiting.Message), true
		}
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return "waits for its init container " + c.Name + " to end", false
		}
	}
	switch {
	case podutils.IsPodReady(pod):
		return "has not ended", false
	case warning.Message != "":
		stuck = pod.Status.PodIP == "" && warning.Reason == "FailedMount"
		return fmt.Sprintf("is not ready: %s: %s", warning.Reason, warning.Message), stuck
	}
	return "is " + string(pod.Status.Phase) + " and not ready", false
}
