package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	kubeletstatus "k8s.io/kubernetes/pkg/kubelet/status"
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

	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	started, succeeded := true, true
	for _, c := range p.allContainers() {
		s := c.snapshot()
		switch c.role {
		case ephemeralRole:
			status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, s)
		case initRole, sidecarRole:
			status.InitContainerStatuses = append(status.InitContainerStatuses, s)
		case mainRole:
			status.ContainerStatuses = append(status.ContainerStatuses, s)
			started = started && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
			succeeded = succeeded && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
		}
	}

	switch fail := p.failure.Load(); {
	case ended && fail != nil:
		(*fail)(status)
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

	setConditions(pod, ip.IsValid() && !ended)
}

// setConditions has the kubelet's own code derive the conditions from the containers' statuses.
func setConditions(pod *corev1.Pod, hasSandbox bool) {
	status := &pod.Status
	sandbox := corev1.ConditionFalse
	if hasSandbox {
		sandbox = corev1.ConditionTrue
	}
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	for _, condition := range []corev1.PodCondition{
		{Type: corev1.PodReadyToStartContainers, Status: sandbox, ObservedGeneration: pod.Generation},
		kubeletstatus.GeneratePodInitializedCondition(pod, status, containers, status.Phase),
		kubeletstatus.GenerateContainersReadyCondition(pod, status, containers, status.Phase),
		kubeletstatus.GeneratePodReadyCondition(pod, status, status.Conditions, containers, status.Phase),
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation},
	} {
		podutil.UpdatePodCondition(status, &condition)
	}
}

// now has the API's precision, so that a status read back equals the one written.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
