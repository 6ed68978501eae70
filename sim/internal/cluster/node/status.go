package node

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

const deadlineExceeded = "Pod was active on the node longer than the specified deadline"

// describe brings a pod's status in line with its containers.
func (p *pod) describe(pod *corev1.Pod, ended bool) {
	status := &pod.Status
	status.ObservedGeneration = pod.Generation
	status.HostIP = IP(p.node.index).String()
	status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	ip := p.where().IP
	if ip.IsValid() {
		status.PodIP, status.PodIPs = ip.String(), []corev1.PodIP{{IP: ip.String()}}
	}
	if status.StartTime == nil {
		status.StartTime = &p.began
	}
	initialized := p.initialized.Load() || len(pod.Spec.InitContainers) == 0

	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	var unready, incomplete []string
	started, succeeded := true, true
	for _, c := range p.allContainers() {
		s := c.snapshot()
		switch c.role {
		case ephemeralRole:
			status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, s)
		case initRole, sidecarRole:
			status.InitContainerStatuses = append(status.InitContainerStatuses, s)
			through := s.Ready || c.role == sidecarRole && ptr.Deref(s.Started, false)
			if !through {
				incomplete = append(incomplete, c.name)
			}
		case mainRole:
			status.ContainerStatuses = append(status.ContainerStatuses, s)
			started = started && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
			succeeded = succeeded && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
		}
		if !s.Ready && (c.role == mainRole || c.role == sidecarRole) {
			unready = append(unready, c.name)
		}
	}

	switch {
	case ended && p.overdue:
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "DeadlineExceeded", deadlineExceeded
	case ended && succeeded:
		status.Phase = corev1.PodSucceeded
	case ended:
		status.Phase = corev1.PodFailed
	case started:
		status.Phase = corev1.PodRunning
	default:
		status.Phase = corev1.PodPending
	}

	var notInitialized, notReady problem
	if !initialized {
		notInitialized = problem{"ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete)}
	}
	switch {
	case status.Phase == corev1.PodSucceeded:
		notReady = problem{reason: "PodCompleted"}
	case status.Phase == corev1.PodFailed:
		notReady = problem{reason: "PodFailed"}
	case len(unready) > 0:
		notReady = problem{"ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready)}
	}
	setCondition(status, corev1.PodReadyToStartContainers, ip.IsValid() && !ended, problem{})
	setCondition(status, corev1.PodInitialized, initialized, notInitialized)
	setCondition(status, corev1.ContainersReady, notReady == problem{}, notReady)
	if notReady == (problem{}) {
		notReady = closedGate(pod)
	}
	setCondition(status, corev1.PodReady, notReady == problem{}, notReady)
	setCondition(status, corev1.PodScheduled, true, problem{})
}

// problem is why a condition does not hold.
type problem struct{ reason, message string }

func closedGate(pod *corev1.Pod) problem {
	for _, gate := range pod.Spec.ReadinessGates {
		_, condition := podutil.GetPodCondition(&pod.Status, gate.ConditionType)
		if condition == nil || condition.Status != corev1.ConditionTrue {
			return problem{"ReadinessGatesNotReady", fmt.Sprintf("the status of pod readiness gate %q is not \"True\"", gate.ConditionType)}
		}
	}
	return problem{}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, why problem) {
	condition := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: why.reason, Message: why.message, ObservedGeneration: status.ObservedGeneration,
	}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	podutil.UpdatePodCondition(status, &condition)
}

// now has the API's precision, so that a status read back equals the one written.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
