package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// preemptions are Normal events, and are all that is left of their pods.
var preemptions = access.EventsWith("Preempted")

// Displacement is a pod that the scheduler preempted, or that a kubelet evicted or refused.
type Displacement struct {
	Pod, Words string
	At         time.Time
	// Platform, Blames and Leads are as in Trouble.
	Platform      bool
	Blames, Leads []plan.Object
}

// explainByPredecessors adds the displaced pods that a pod seems to replace. In a cascade of preemptions the last one says how it
// goes on, and the first one how it began.
func (x *Index) explainByPredecessors(t *Trouble) {
	// A replacement comes at once, or for a StatefulSet once the old pod has gone.
	const before, after = 5 * time.Minute, 10 * time.Second
	w := x.Of(t.Pod)
	if w == nil {
		return
	}
	var told []Displacement
	for _, lost := range w.Displaced {
		gap := t.Pod.CreationTimestamp.Sub(lost.At)
		alike := func(other Displacement) bool { return slices.Equal(other.Leads, lost.Leads) }
		if gap > before || gap < -after || len(told) == 2 || slices.ContainsFunc(told, alike) {
			continue
		}
		told = append(told, lost)
		t.Words += "; before that, " + lost.Words
		t.Platform = t.Platform || lost.Platform
		t.Blames, t.Leads = append(t.Blames, lost.Blames...), append(t.Leads, lost.Leads...)
		if lost.At.Before(t.Began) {
			t.Began = lost.At
		}
	}
}

func (x *Index) addDisplacements(pods []*corev1.Pod, events []access.Event) {
	told := map[plan.Object]bool{}
	for _, e := range events {
		if e.About.Kind != "Pod" || e.Reason != "Preempted" && e.Reason != "Evicted" {
			continue
		}
		w := x.ofGonePod(e.About)
		switch {
		case w == nil:
			continue
		case e.Reason == "Preempted":
			w.Displaced = append(w.Displaced, x.preemption(e, pods))
		default:
			w.Displaced = append(w.Displaced, eviction(e.About.Name, e.Host, e.Reason, e.Message, e.Last))
		}
		told[e.About] = true
	}
	for _, pod := range pods {
		// A kubelet gives a pod a reason when it evicts or refuses it. A node's shutdown and a deadline are no displacement.
		reason := pod.Status.Reason
		planned := slices.Contains([]string{"", "Terminated", "Shutdown", "NodeShutdown", "DeadlineExceeded"}, reason)
		if pod.Status.Phase == corev1.PodFailed && !planned && !told[ObjectOf("Pod", pod)] {
			w := x.Of(pod)
			w.Displaced = append(w.Displaced, eviction(pod.Name, pod.Spec.NodeName, reason, pod.Status.Message, UnreadySince(pod)))
		}
	}
	for _, w := range x.Workloads {
		slices.SortStableFunc(w.Displaced, func(a, b Displacement) int { return b.At.Compare(a.At) })
	}
}

func eviction(pod, node, reason, message string, at time.Time) Displacement {
	d := Displacement{Pod: pod, At: at}
	d.Words = fmt.Sprintf("pod %s was evicted or refused by %s (%s: %s)", pod, cmp.Or(node, "its node"), reason, strings.TrimSpace(message))
	// A pod that passes its own limit on storage is evicted from a healthy node.
	if !strings.Contains(message, "exceed") || strings.Contains(message, "node was low") {
		d.Platform, d.Blames = reason == "Evicted", []plan.Object{{Kind: "Node", Name: node}}
	}
	return d
}

func (x *Index) preemption(e access.Event, pods []*corev1.Pod) Displacement {
	d := Displacement{Pod: e.About.Name, At: e.Last, Words: fmt.Sprintf("pod %s was preempted (%s)", e.About.Name, e.Message)}
	by := x.ofGonePod(e.Related)
	// The message names the other pod only by its UID.
	i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
		return ObjectOf("Pod", pod) == e.Related || pod.UID != "" && strings.Contains(e.Message, string(pod.UID))
	})
	if i >= 0 {
		by = x.Of(pods[i])
	}
	if by == nil {
		return d
	}
	d.Words += " for a pod of " + by.String()
	d.Platform = by.Namespace != e.About.Namespace
	if by != x.ofGonePod(e.About) {
		d.Leads = []plan.Object{by.Object}
	}
	class := by.Spec().PriorityClassName
	if i >= 0 {
		class = pods[i].Spec.PriorityClassName
	}
	if class != "" {
		d.Words += ", which has PriorityClass " + class
		d.Leads = append(d.Leads, plan.Object{Kind: "PriorityClass", Name: class})
	}
	return d
}

// ofGonePod finds a pod's workload by the way in which controllers name their pods. It is nil if none fits.
func (x *Index) ofGonePod(pod plan.Object) *Workload {
	name := pod.Name
	for _, kinds := range [][]string{{"Pod"}, {"StatefulSet", "DaemonSet", "Job", "ReplicaSet"}, {"Deployment"}} {
		for _, kind := range kinds {
			if w := x.byObject[plan.Object{Kind: kind, Namespace: pod.Namespace, Name: name}]; w != nil {
				return w
			}
		}
		name = name[:max(strings.LastIndex(name, "-"), 0)]
	}
	return nil
}
