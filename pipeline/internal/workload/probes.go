package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// kills are Normal events, and are read only once a pod that has restarted has failed a probe.
var kills = access.EventsWith("Killing")

// probeKill is nil unless the kubelet keeps ending a container because of a probe. The exit status of such a container is that of
// a crash, so only the events tell the two apart.
func (x *Index) probeKill(pod *corev1.Pod, c corev1.ContainerStatus) *Trouble {
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if exit == nil && c.State.Running != nil {
		// It may be in the grace period of its first kill.
		exit = &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: c.State.Running.StartedAt, FinishedAt: metav1.NewTime(x.view.Now())}
	}
	if exit == nil || exit.Reason == "OOMKilled" {
		return nil
	}
	lived := exit.FinishedAt.Sub(exit.StartedAt.Time)
	// A container that is ready has recovered if it was killed only once, or has outlived its last run.
	running := c.State.Running
	if running != nil && c.Ready && (c.RestartCount < 2 || lived > backoffReset || x.view.Since(running.StartedAt.Time) > lived) {
		return nil
	}
	for _, probe := range []string{"Liveness", "Startup"} {
		failure, failed := x.lastOf(pod, c.Name, "Unhealthy", probe)
		if !failed {
			continue
		}
		all, _ := kills(x.view) // Without them the exit is described as it is.
		words := fmt.Sprintf("Container %s failed %s probe", c.Name, strings.ToLower(probe))
		i := slices.IndexFunc(all, func(e access.Event) bool {
			return e.About == failure.About && e.UID == failure.UID && strings.HasPrefix(e.Message, words)
		})
		if i >= 0 && endedBy(all[i], exit) {
			const form = "is killed by the kubelet, because container %s fails its %s probe. It last ran for %s, and has had %s: %s"
			words = fmt.Sprintf(form, c.Name, strings.ToLower(probe), rule.Age(lived), text.Count(int(c.RestartCount), "restart"), failure)
			return &Trouble{Words: words, Container: c.Name, Exit: exit}
		}
	}
	return nil
}

// endedBy reports whether a kill is of the run that ended with exit. The kubelet holds events back once a pod has had many,
// so an earlier kill counts too if the exit is by a signal or is clean.
func endedBy(kill access.Event, exit *corev1.ContainerStateTerminated) bool {
	signalled := slices.Contains([]int32{0, 137, 143}, exit.ExitCode)
	return !kill.Last.Before(exit.StartedAt.Time) || signalled && exit.StartedAt.Sub(kill.Last) < 3*backoffReset
}

// wrongRequest is an answer that a program gives once it is up, so that waiting does not help.
var wrongRequest = regexp.MustCompile(`statuscode: (400|401|403|404|405)|executable file not found|HTTP response to HTTPS client`)

// unreadiness is for a failing readiness probe that a slow start does not explain.
func (x *Index) unreadiness(pod *corev1.Pod) *Trouble {
	// A pod may fail its probe for a moment under load, which matters little while others serve.
	const blip = time.Minute
	for _, c := range pod.Status.ContainerStatuses {
		if c.Ready || c.State.Running == nil {
			continue
		}
		failure, failed := x.lastOf(pod, c.Name, "Unhealthy", "Readiness")
		since, started := UnreadySince(pod), c.State.Running.StartedAt.Time
		if !failed || failure.Last.Before(started) || x.nodeIsAway(pod) {
			continue
		}
		// The condition is first written as the pod starts, and again a moment after a restart.
		wasReady := since.After(started) && pod.Status.StartTime != nil && since.After(pod.Status.StartTime.Time) &&
			(c.RestartCount == 0 || since.Sub(started) > 2*time.Second)
		switch {
		case wasReady && (x.view.Since(since) > blip || !slices.ContainsFunc(x.Of(pod).Pods, Ready)):
			words := fmt.Sprintf("was ready until %s ago: %s", rule.Age(x.view.Since(since)), strings.TrimRight(failure.Message, ": \n"))
			return &Trouble{Words: words, Container: c.Name}
		case failure.Count >= 3 && wrongRequest.MatchString(failure.Message):
			return &Trouble{Words: "does not get ready: " + strings.TrimSpace(failure.Message), Container: c.Name}
		}
	}
	return nil
}

func (x *Index) nodeIsAway(pod *corev1.Pod) bool {
	node := x.nodes[pod.Spec.NodeName]
	return node != nil && !NodeReady(node)
}
