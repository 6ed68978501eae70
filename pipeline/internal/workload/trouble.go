package workload

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// StartUp is how long a pod that shows no sign of failure may take to get ready.
const StartUp = 5 * time.Minute

// Trouble is why a pod is not running as it should.
type Trouble struct {
	Pod *corev1.Pod
	// Words say what is wrong, and quote the component that said so.
	Words string
	// Container is set if a container has run, so that its log may say more. Exit is set if it has crashed.
	Container string
	Exit      *corev1.ContainerStateTerminated
	// PullError is the container runtime's error, if the pod cannot get an image.
	PullError string
	// Platform is true if the pod's owner cannot be at fault.
	Platform bool
	Blames   []plan.Object
}

func (x *Index) firstTrouble(w *Workload) *Trouble {
	for _, pod := range w.Pods {
		if trouble := x.TroubleOf(pod); trouble != nil {
			return trouble
		}
	}
	return nil
}

// TroubleOf prefers evidence of failure, which needs no grace period. Only without any does it go by the pod's age.
func (x *Index) TroubleOf(pod *corev1.Pod) *Trouble {
	if !Live(pod) {
		return nil
	}
	if node := x.home(pod); node != nil && Excused(x.view, node) {
		return nil
	}
	trouble := x.containerTrouble(pod)
	if trouble == nil && !Ready(pod) {
		trouble = cmp.Or(x.schedulingTrouble(pod), x.setUpTrouble(pod), x.slowStart(pod))
	}
	if trouble == nil {
		return nil
	}
	trouble.Pod, trouble.Words = pod, "pod "+pod.Name+" "+trouble.Words
	if pod.Spec.NodeName != "" {
		trouble.Blames = append(trouble.Blames, Surroundings(pod)...)
	}
	return trouble
}

// Surroundings is what can make any pod fail, in any way: its node and the pod network.
func Surroundings(pod *corev1.Pod) []plan.Object {
	return []plan.Object{{Kind: "Node", Name: pod.Spec.NodeName}, plan.AnyCauseIn(rule.NSX)}
}

func (x *Index) containerTrouble(pod *corev1.Pod) *Trouble {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := x.crash(pod, c); exit != nil {
			words := fmt.Sprintf("keeps crashing: container %s exits with status %d (%s)", c.Name, exit.ExitCode,
				cmp.Or(exit.Reason, "Error"))
			return &Trouble{Words: words, Container: c.Name, Exit: exit}
		}
		waiting := c.State.Waiting
		if waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			words := strings.TrimSuffix(fmt.Sprintf("is in %s: %s", waiting.Reason, waiting.Message), ": ")
			return &Trouble{Words: words, PullError: x.pullError(pod, waiting)}
		}
	}
	return nil
}

// pullError prefers the pod's latest event about a pull, since an older kubelet leaves the error out of the status while it backs off.
func (x *Index) pullError(pod *corev1.Pod, waiting *corev1.ContainerStateWaiting) string {
	if waiting.Reason != "ErrImagePull" && waiting.Reason != "ImagePullBackOff" {
		return ""
	}
	for _, w := range x.warnings[ObjectOf("Pod", pod)] {
		if strings.HasPrefix(w.Message, "Failed to pull image") {
			return w.Message
		}
	}
	return waiting.Message
}

// crash is the last exit of a container that keeps crashing. One that has crashed once and runs again is only restarting.
func (x *Index) crash(pod *corev1.Pod, c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	// A container without a probe counts as ready for a moment after each backoff.
	const justRestarted = 5 * time.Second
	last := c.LastTerminationState.Terminated
	switch state := c.State; {
	case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff":
		return last
	case state.Terminated != nil && state.Terminated.ExitCode != 0 && pod.Spec.RestartPolicy != corev1.RestartPolicyNever:
		// A node's reboot ends every container once, with this reason.
		if state.Terminated.Reason != "Unknown" {
			return state.Terminated
		}
	case state.Running != nil && last != nil && last.ExitCode != 0 && (c.RestartCount >= 2 || last.Reason == "OOMKilled"):
		shortLived := last.FinishedAt.Sub(last.StartedAt.Time) < time.Minute
		if shortLived && x.view.Since(state.Running.StartedAt.Time) < justRestarted {
			return last
		}
	}
	return nil
}

// cordonGrace is how long a pod may wait for a cordoned node, as it does in any upgrade, before its workload is in trouble.
const cordonGrace = time.Minute

func (x *Index) schedulingTrouble(pod *corev1.Pod) *Trouble {
	awaitsNode := strings.Contains(Condition(pod, corev1.PodScheduled).Message, "were unschedulable")
	if awaitsNode && x.view.Since(pod.CreationTimestamp.Time) < cordonGrace {
		return nil
	}
	return x.Unscheduled(pod)
}

// Unscheduled is nil unless the scheduler has found no node for the pod, and none is about to come.
func (x *Index) Unscheduled(pod *corev1.Pod) *Trouble {
	scheduled := Condition(pod, corev1.PodScheduled)
	if pod.Spec.NodeName != "" || scheduled.Status != corev1.ConditionFalse || scheduled.Reason == corev1.PodReasonSchedulingGated {
		return nil
	}
	// A nominated pod is waiting for the pods that it has preempted.
	mayFitSoon := x.canGrow || pod.Status.NominatedNodeName != "" || strings.Contains(scheduled.Message, "unbound immediate")
	if mayFitSoon && x.view.Since(pod.CreationTimestamp.Time) < StartUp {
		return nil
	}
	trouble := &Trouble{Words: "cannot be scheduled: " + scheduled.Message, Blames: claimsOf(pod)}
	if strings.Contains(scheduled.Message, "unschedulable") {
		trouble.Blames = append(trouble.Blames, plan.AnyFindingOf("nodes-unschedulable"))
	}
	if strings.Contains(scheduled.Message, "untolerated taint") {
		trouble.Blames = append(trouble.Blames, plan.AnyFindingOf("node-not-ready"), plan.AnyFindingOf("node-under-pressure"),
			plan.AnyFindingOf("nodes-unschedulable"))
	}
	return trouble
}

func claimsOf(pod *corev1.Pod) (claims []plan.Object) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			claims = append(claims, plan.Object{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: claim.ClaimName})
		}
	}
	return claims
}

// setUpTrouble is about the pod's network and volumes, of which the kubelet speaks only in events.
func (x *Index) setUpTrouble(pod *corev1.Pod) *Trouble {
	started := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
	warning, found := x.LastWarning(ObjectOf("Pod", pod), "FailedCreatePodSandBox", "NetworkNotReady", "FailedAttachVolume", "FailedMount")
	if started || !found || warning.UID != "" && warning.UID != pod.UID {
		return nil
	}
	warning = x.mountError(pod, warning)
	// A first failure is common while a node starts, or while a volume leaves the node that had it.
	definite := strings.Contains(warning.Message, "not found") || warning.Count >= 3 && warning.Reason != "NetworkNotReady"
	definite = definite && !strings.Contains(warning.Message, unregisteredDriver)
	if !definite && x.view.Since(pod.CreationTimestamp.Time) < time.Minute {
		return nil
	}
	trouble := &Trouble{Words: "cannot start: " + warning.String()}
	switch warning.Reason {
	case "FailedMount":
		trouble.Blames = claimsOf(pod)
		if driverFails(pod, warning.Message) {
			trouble.Platform = true
			trouble.Blames = append(trouble.Blames, plan.AnyCauseIn(rule.CSI), plan.AnyCauseIn(rule.VCenter))
		}
	case "FailedAttachVolume":
		trouble.Platform = !strings.Contains(warning.Message, "already used by pod")
		trouble.Blames = append(claimsOf(pod), plan.AnyCauseIn(rule.CSI), plan.AnyCauseIn(rule.VCenter),
			plan.AnyFindingOf("attachment-stuck"))
	default:
		trouble.Platform = true
		trouble.Blames = []plan.Object{plan.AnyFindingOf("pod-network-failing")}
	}
	return trouble
}

// unregisteredDriver is in the kubelet's error while a CSI driver is not running on its node.
const unregisteredDriver = "registered CSI drivers"

// mountError replaces the kubelet's report that it has timed out waiting for volumes with the driver's error behind it, if there is one.
func (x *Index) mountError(pod *corev1.Pod, last access.Warning) access.Warning {
	if !strings.HasPrefix(last.Message, "Unable to attach or mount volumes") {
		return last
	}
	for _, w := range x.warnings[ObjectOf("Pod", pod)] {
		if w.Reason == "FailedMount" && w.UID == last.UID && driverFails(pod, w.Message) {
			return w
		}
	}
	return last
}

// driverFails reports whether a mount error is the storage driver's. An inline CSI volume, such as one from a secret store, is
// configured by the pod's owner, so the driver's answer about it is not counted.
func driverFails(pod *corev1.Pod, message string) bool {
	inline := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.CSI != nil && strings.Contains(message, fmt.Sprintf("volume %q", volume.Name))
	})
	return strings.Contains(message, unregisteredDriver) || strings.Contains(message, "MountDevice") ||
		strings.Contains(message, "rpc error") && !inline
}

func (x *Index) slowStart(pod *corev1.Pod) *Trouble {
	since := pod.CreationTimestamp.Time
	if changed := Condition(pod, corev1.PodReady).LastTransitionTime; changed.After(since) {
		since = changed.Time
	}
	// A pod that has been away with its node starts again when the node is back.
	if node := x.home(pod); node != nil {
		ready := NodeCondition(node, corev1.NodeReady)
		if ready.Status == corev1.ConditionTrue && ready.LastTransitionTime.After(since) {
			since = ready.LastTransitionTime.Time
		}
	}
	// A Job's pod may work for hours in an init container, or go on without a container that has finished.
	works := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	if x.view.Since(since) < StartUp || len(pod.Spec.SchedulingGates) > 0 || works && pod.Spec.NodeName != "" {
		return nil
	}
	trouble := &Trouble{Words: "has not been ready for " + rule.Age(x.view.Since(since))}
	if pod.Spec.NodeName == "" {
		trouble.Words += ", and has no node"
		trouble.Blames = []plan.Object{plan.AnyFindingOf("scheduler-stalled")}
	}
	if probe, found := x.LastWarning(ObjectOf("Pod", pod), "Unhealthy"); found {
		trouble.Words += ": " + probe.Message
	}
	trouble.Container = UnreadyContainer(pod)
	return trouble
}

// UnreadyContainer names a container that runs and is not ready, if the pod has one.
func UnreadyContainer(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return c.Name
		}
	}
	return ""
}

var complaint = regexp.MustCompile(`(?i)error|fatal|panic|fail|forbidden|denied|refused|expired|waiting`)

// WithLog is Words, with the line of the container's log that most likely says why. A log that cannot be read is left out.
func (x *Index) WithLog(ctx context.Context, t *Trouble) string {
	if t.Container == "" {
		return t.Words
	}
	lines, err := x.view.LogTail(ctx, t.Pod, t.Container)
	if err != nil || len(lines) == 0 {
		return t.Words
	}
	if complaints := rule.Where(lines, complaint.MatchString); len(complaints) > 0 {
		lines = complaints
	}
	return t.Words + "; its log says: " + text.Clip(x.view.Redact(lines[len(lines)-1]), 400)
}

// BlamedByRefusal lists what an error of the API server points at.
func BlamedByRefusal(message string) []plan.Object {
	if !strings.Contains(message, "failed calling webhook") && !strings.Contains(message, "conversion webhook for") {
		return nil
	}
	return []plan.Object{plan.AnyFindingOf("webhook-calls-failing"), plan.AnyCauseIn(rule.Webhooks),
		plan.AnyFindingOf("service-selects-strangers")}
}
