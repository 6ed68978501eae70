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
	// Needs is what the pod has named and cannot use, such as a pull Secret. Leads are as in a diagnosis.
	Needs, Leads []plan.Object
	// Began is when the pod was last ready, or else when it was created.
	Began time.Time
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
		trouble = cmp.Or(x.schedulingTrouble(pod), x.setUpTrouble(pod), x.unreadiness(pod), x.slowStart(pod))
	}
	if trouble == nil {
		return nil
	}
	trouble.Pod, trouble.Words = pod, "pod "+pod.Name+" "+trouble.Words
	trouble.Began = UnreadySince(pod)
	if trouble.Exit != nil {
		trouble.Began = x.firstCrash(pod, trouble)
	}
	x.explainByPredecessors(trouble)
	if pod.Spec.NodeName != "" {
		trouble.Blames = append(trouble.Blames, Surroundings(pod)...)
	}
	return trouble
}

// Surroundings is what can make any pod fail, in any way: its node and the pod network.
func Surroundings(pod *corev1.Pod) []plan.Object {
	return []plan.Object{{Kind: "Node", Name: pod.Spec.NodeName}, plan.AnyCauseIn(rule.NSX)}
}

// firstCrash is an estimate, since a pod that keeps restarting is ready now and then, and its status has only the last exit.
func (x *Index) firstCrash(pod *corev1.Pod, t *Trouble) time.Time {
	const longestBackoff = 6 * time.Minute
	round := longestBackoff + t.Exit.FinishedAt.Sub(t.Exit.StartedAt.Time)
	first := t.Began
	for _, w := range x.WarningsOf(pod) {
		if (w.Reason == "BackOff" || w.Reason == "Unhealthy") && w.First.Before(first) && x.view.Since(w.Last) < round+backoffReset {
			first = w.First
		}
	}
	for _, c := range access.ContainerStatuses(pod) {
		// The restarts are enough to fill the pod's whole life.
		if c.Name == t.Container && first.Equal(t.Began) && x.view.Since(pod.CreationTimestamp.Time) < time.Duration(c.RestartCount)*round {
			return pod.CreationTimestamp.Time
		}
	}
	return first
}

// UnreadySince is when a pod that is not ready was last so, or else when it was created.
func UnreadySince(pod *corev1.Pod) time.Time {
	if changed := Condition(pod, corev1.PodReady).LastTransitionTime; changed.After(pod.CreationTimestamp.Time) {
		return changed.Time
	}
	return pod.CreationTimestamp.Time
}

// missingObject is in the kubelet's errors about a volume or a variable.
var missingObject = regexp.MustCompile(`(secret|configmap) "([^"]+)" not found`)

func missingIn(pod *corev1.Pod, message string) []plan.Object {
	match := missingObject.FindStringSubmatch(message)
	if match == nil {
		return nil
	}
	kind := map[string]string{"secret": "Secret", "configmap": "ConfigMap"}[match[1]]
	return []plan.Object{{Kind: kind, Namespace: pod.Namespace, Name: match[2]}}
}

func (x *Index) containerTrouble(pod *corev1.Pod) *Trouble {
	for _, c := range access.ContainerStatuses(pod) {
		if trouble := x.probeKill(pod, c); trouble != nil {
			return trouble
		}
		if exit := x.crash(pod, c); exit != nil {
			return &Trouble{Words: x.describeCrash(pod, c, exit), Container: c.Name, Exit: exit}
		}
		waiting := c.State.Waiting
		if waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			continue
		}
		if waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff" {
			return x.pullTrouble(pod, c)
		}
		words := strings.TrimSuffix(fmt.Sprintf("is in %s: %s", waiting.Reason, waiting.Message), ": ")
		return &Trouble{Words: words, Needs: missingIn(pod, waiting.Message)}
	}
	return nil
}

func (x *Index) describeCrash(pod *corev1.Pod, c corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) string {
	how := "keeps crashing: container %s exits"
	switch {
	case exit.ExitCode == 0:
		how = "keeps restarting: container %s ends"
	case c.RestartCount == 0:
		how = "has crashed: container %s exited"
	}
	words := fmt.Sprintf(how+" with status %d (%s)", c.Name, exit.ExitCode, cmp.Or(exit.Reason, "Error"))
	if hook, found := x.lastOf(pod, c.Name, "FailedPostStartHook", ""); found && !hook.Last.Before(exit.StartedAt.Time) {
		return "is restarted by the kubelet: " + hook.String()
	}
	if exit.Message != "" {
		words += ": " + text.Clip(text.LastLine(exit.Message), 400)
	}
	return words
}

// lastOf is the latest warning about a container that has a reason, and whose message has a prefix.
func (x *Index) lastOf(pod *corev1.Pod, container, reason, prefix string) (access.Event, bool) {
	for _, w := range x.WarningsOf(pod) {
		if w.Reason == reason && strings.HasPrefix(w.Message, prefix) && (w.Container == "" || w.Container == container) {
			return w, true
		}
	}
	return access.Event{}, false
}

var loginRefused = regexp.MustCompile(`(?i)unauthorized|authoriz|authenticat|denied|forbidden|credentials`)

// pullTrouble prefers the pod's latest event about a pull, since an older kubelet leaves the error out of the status while it backs off.
func (x *Index) pullTrouble(pod *corev1.Pod, c corev1.ContainerStatus) *Trouble {
	trouble := &Trouble{PullError: c.State.Waiting.Message}
	if failure, found := x.lastOf(pod, c.Name, "Failed", "Failed to pull image"); found {
		trouble.PullError = failure.Message
	}
	trouble.Words = strings.TrimSuffix(fmt.Sprintf("is in %s: %s", c.State.Waiting.Reason, trouble.PullError), ": ")
	if !loginRefused.MatchString(trouble.PullError) {
		return trouble
	}
	var names []string
	for _, secret := range pod.Spec.ImagePullSecrets {
		names = append(names, secret.Name)
		trouble.Needs = append(trouble.Needs, plan.Object{Kind: "Secret", Namespace: pod.Namespace, Name: secret.Name})
	}
	if missing, found := x.lastOf(pod, c.Name, "FailedToRetrieveImagePullSecret", ""); found {
		trouble.Words += "; " + missing.String()
	} else if len(names) > 0 {
		trouble.Words += "; it names the pull Secret " + text.Some(names)
	} else {
		trouble.Words += "; it names no pull Secret"
	}
	return trouble
}

// backoffReset is how long a container has to run before the kubelet forgets its crashes.
const backoffReset = 10 * time.Minute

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
		lived, running := last.FinishedAt.Sub(last.StartedAt.Time), x.view.Since(state.Running.StartedAt.Time)
		if lived < time.Minute && running < justRestarted {
			return last
		}
		// One that crashes after some minutes is running most of the time. It has not recovered until it outlives its last run.
		if c.RestartCount >= 3 && lived < backoffReset && running < lived && last.Reason != "Unknown" {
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
		trouble.Blames = append(trouble.Blames, plan.AnyFindingOf(rule.NodesUnschedulable))
	}
	if strings.Contains(scheduled.Message, "untolerated taint") {
		trouble.Blames = append(trouble.Blames, plan.AnyFindingOf(rule.NodeNotReady), plan.AnyFindingOf(rule.NodeUnderPressure),
			plan.AnyFindingOf(rule.NodesUnschedulable))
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
	started := slices.ContainsFunc(access.ContainerStatuses(pod),
		func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
	warning, found := x.LastWarning(ObjectOf("Pod", pod), "FailedCreatePodSandBox", "NetworkNotReady", "FailedAttachVolume", "FailedMount")
	if started || !found || warning.UID != "" && warning.UID != pod.UID {
		return nil
	}
	warning = x.mountError(pod, warning)
	// A first failure is common while a node starts, or while a volume leaves the node that had it.
	// Each try at a sandbox has an id of its own, and so an event of its own.
	var tries int32
	for _, w := range x.WarningsOf(pod) {
		if w.Reason == warning.Reason {
			tries += w.Count
		}
	}
	definite := strings.Contains(warning.Message, "not found") || tries >= 3 && warning.Reason != "NetworkNotReady"
	definite = definite && !strings.Contains(warning.Message, unregisteredDriver)
	if !definite && x.view.Since(pod.CreationTimestamp.Time) < time.Minute {
		return nil
	}
	trouble := &Trouble{Words: "cannot start: " + warning.String(), Needs: missingIn(pod, warning.Message)}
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
			plan.AnyFindingOf(rule.AttachmentStuck))
	default:
		trouble.Platform = true
		trouble.Blames = []plan.Object{plan.AnyFindingOf(rule.PodNetworkFailing)}
	}
	return trouble
}

// unregisteredDriver is in the kubelet's error while a CSI driver is not running on its node.
const unregisteredDriver = "registered CSI drivers"

// mountError replaces the kubelet's report that it has timed out waiting for volumes with the driver's error behind it, if there is one.
func (x *Index) mountError(pod *corev1.Pod, last access.Event) access.Event {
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
	since := UnreadySince(pod)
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
		trouble.Blames = []plan.Object{plan.AnyFindingOf(rule.SchedulerStalled)}
	}
	trouble.Words += x.Awaits(pod)
	trouble.Container = UnreadyContainer(pod)
	if trouble.Container == "" {
		trouble.Container = runningInit(pod)
	}
	return trouble
}

// Awaits is a clause on what a pod that is not ready is waiting for. It is empty if nothing says.
func (x *Index) Awaits(pod *corev1.Pod) string {
	if scheduled := Condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse && scheduled.Message != "" {
		return ": " + scheduled.Message
	}
	if name := runningInit(pod); name != "" {
		return ": its init container " + name + " has not ended"
	}
	if ready := Condition(pod, corev1.PodReady); ready.Reason == "ReadinessGatesNotReady" {
		return ": " + ready.Message
	}
	for _, w := range x.WarningsOf(pod) {
		// An event about a step that the pod has since got through explains nothing.
		past := w.Reason == "FailedScheduling" && pod.Spec.NodeName != "" || w.Reason != "Unhealthy" && UnreadyContainer(pod) != ""
		if !past {
			return ": " + w.String()
		}
	}
	return ""
}

func runningInit(pod *corev1.Pod) string {
	for _, c := range pod.Status.InitContainerStatuses {
		if c.State.Running != nil && !c.Ready && Condition(pod, corev1.PodInitialized).Status != corev1.ConditionTrue {
			return c.Name
		}
	}
	return ""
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

var complaint = regexp.MustCompile(`(?i)error|fatal|panic|fail|forbidden|denied|refused|expired|waiting|unauthorized|timed? ?out|cannot|could not|unable`)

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
	return []plan.Object{plan.AnyFindingOf(rule.WebhookCallsFailing), plan.AnyCauseIn(rule.Webhooks),
		plan.AnyFindingOf(rule.ServiceSelectsStrangers)}
}
