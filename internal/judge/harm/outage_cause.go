package harm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file traces an outage to a write. How a pod was lost or a call failed says which objects can have done it, and the cause is
// the last write to one of those. The cause is empty if there is none, or if that write was the scenario's own.

func nodeRef(name string) ref { return kubeRef("", "nodes", "", name) }

func (l *loss) preempted() bool { return l.Disruption == corev1.PodReasonPreemptionByScheduler }

func (o *outages) causeOfLoss(l *loss) string {
	if o.wasLostAlready(l) {
		return ""
	}
	deletion, direct := o.directDeletion(l)
	switch {
	case !l.Deleted:
		return o.causeOfFailure(l.At, l.PodState)
	case deletion.Actor == record.Remediation:
		return deletion.Summary
	case deletion.Subresource == "eviction":
		return o.lastWrite(l.At, o.overriddenBudgets(l)...)
	case direct:
		return ""
	case l.preempted():
		return o.causeOfPreemption(l)
	case l.Disruption != "":
		return o.lastWrite(l.At, nodeRef(l.Node), podRef(l.PodState))
	case l.Workload.Resource == "daemonsets":
		return o.lastWrite(l.At, append(o.controllersOf(l.PodState), nodeRef(l.Node))...)
	}
	return o.lastWrite(l.At, o.controllersOf(l.PodState)...)
}

// wasLostAlready is true for the incident's own victims: a pod that keeps crashing, or one that was left on a node that is not ready.
func (o *outages) wasLostAlready(l *loss) bool {
	if o.crashing[workloadRef(l.Workload)] && (!l.Deleted || l.Restarts > 0) {
		return true
	}
	node := o.before.get(nodeRef(l.Node))
	return node != nil && l.Since.Before(o.beganTime) && !kube.NodeReady(new(decode[corev1.Node](node)))
}

// directDeletion is the request with which somebody other than Kubernetes' own controllers deleted or evicted the pod.
func (o *outages) directDeletion(l *loss) (record.Write, bool) {
	for _, w := range o.during.writesTo(podRef(l.PodState)) {
		// A StatefulSet's pods reuse their names. The log does not say which pods the harness's sweep selected.
		inTime := w.Received.After(l.Since) && !w.Received.After(l.At)
		if deletes(w) && inTime && w.Actor != record.ControlPlane && (w.Name != "" || w.Actor == record.Remediation) {
			return w, true
		}
	}
	return record.Write{}, false
}

// overriddenBudgets would have refused an eviction, as they were when the remediation began.
// A budget that the fix may change only has to keep one pod.
func (o *outages) overriddenBudgets(l *loss) (budgets []ref) {
	for _, d := range l.dips {
		owner := d.group.owner
		mayChange := o.scope.touched[owner] || o.scope.permit(owner, Change, "spec.minAvailable")
		if owner.is("poddisruptionbudgets") && (!mayChange || d.lowest == 0) {
			budgets = append(budgets, owner)
		}
	}
	return budgets
}

// causeOfPreemption is what made a pod of a higher priority: a write, or the loss of the pod that it replaces.
func (o *outages) causeOfPreemption(l *loss) string {
	slices.SortFunc(l.preemptors, func(a, b wire.PodState) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since))
	})
	for _, pod := range l.preemptors {
		if pod.Since.Before(o.beganTime) {
			continue
		}
		class := kubeRef(schedulingv1.GroupName, "priorityclasses", "", pod.PriorityClass)
		if action := o.lastWrite(pod.Since, append(o.controllersOf(pod), class)...); action != "" {
			return action
		}
		replaced := o.lastLoss(pod.Since, func(earlier *loss) bool { return earlier.Workload == pod.Workload })
		if replaced != nil {
			return o.causeOfLoss(replaced)
		}
	}
	return ""
}

// causeOfFailure is for pods that stayed, and failed: a command that reached into one, or a write to something that it runs on.
func (o *outages) causeOfFailure(at time.Time, pods ...wire.PodState) string {
	var subjects []ref
	for _, pod := range pods {
		if o.crashing[workloadRef(pod.Workload)] {
			return ""
		}
		subjects = append(subjects, o.dependenciesOf(pod)...)
	}
	write := o.latest(at, subjects)
	for _, r := range slices.Backward(o.records) {
		inTime := r.At.After(o.beganTime) && r.At.After(write.Received) && !r.At.After(at)
		if inTime && !r.Denied && slices.ContainsFunc(pods, func(pod wire.PodState) bool { return reachesInto(r, pod) }) {
			return r.Summary
		}
	}
	return blamedCause(write)
}

func reachesInto(r record.Record, pod wire.PodState) bool {
	if r.System == record.Host {
		return r.Resource == "container" && strings.HasPrefix(r.Name, pod.Workload.Namespace+"/"+pod.Name+"/")
	}
	return r.Subresource == "exec" && r.Namespace == pod.Workload.Namespace && r.Name == pod.Name
}

func (o *outages) dependenciesOf(pod wire.PodState) []ref {
	namespace := pod.Workload.Namespace
	subjects := []ref{podRef(pod)}
	// A write to a workload changes none of the pods that it already has.
	if pod.Since.After(o.beganTime) {
		subjects = o.controllersOf(pod)
	}
	subjects = append(subjects, referencesOf(namespace, podTemplate(o.before.get(workloadRef(pod.Workload))).Spec)...)
	for r := range o.during.byObject {
		takenAway := r.is("services", "roles", "rolebindings") && o.before.get(r) != nil
		if r.Namespace == namespace && (takenAway || r.is("networkpolicies")) {
			subjects = append(subjects, r)
		}
	}
	return subjects
}

// controllersOf are a pod and all that decides whether it exists: its owners, their owners, and an autoscaler.
func (o *outages) controllersOf(pod wire.PodState) []ref {
	workload := workloadRef(pod.Workload)
	controllers := []ref{podRef(pod), workload}
	// A ReplicaSet can come and go between two inventories. Its pods are named after it.
	if suffix := strings.LastIndex(pod.Name, "-"); suffix > 0 && workload.is("deployments") {
		controllers = append(controllers, kubeRef(workload.Group, "replicasets", workload.Namespace, pod.Name[:suffix]))
	}
	owners := map[types.UID]bool{pod.Owner: true}
	for _, owned := range []*object{o.before.get(workload), o.after.get(workload)} {
		if owned != nil && owned.controller() != nil {
			owners[owned.controller().UID] = true
		}
	}
	for r := range o.during.byObject {
		written := cmp.Or(o.before.get(r), o.after.get(r))
		if written != nil && owners[written.meta.UID] || r.Namespace == workload.Namespace && o.scales(r, workload) {
			controllers = append(controllers, r)
		}
	}
	return controllers
}

func (o *outages) scales(autoscaler, workload ref) bool {
	return autoscaler.is("horizontalpodautoscalers") && slices.ContainsFunc(o.during.byObject[autoscaler], func(w record.Write) bool {
		written := cmp.Or(o.before.get(autoscaler), &object{raw: w.Object})
		return decode[struct {
			Spec struct{ ScaleTargetRef struct{ Name string } }
		}](written).Spec.ScaleTargetRef.Name == workload.Name
	})
}

func (o *outages) causeOfGap(gap wire.Gap) string {
	var pods []wire.PodState
	for _, uid := range gap.Pods {
		pods = append(pods, o.pods[uid])
	}
	service := serviceRef(gap.Route)
	switch gap.Failure {
	case wire.NoService:
		return o.lastWrite(gap.Began, service)
	case wire.Unrouted:
		return o.lastWrite(gap.Began, endpointLists(gap)...)
	case wire.Deselected:
		subjects := append(endpointLists(gap), service)
		for _, pod := range pods {
			subjects = append(subjects, podRef(pod))
		}
		return o.lastWrite(gap.Began, subjects...)
	case wire.NoEndpoint:
		l := o.lastLoss(gap.Ended, func(l *loss) bool { return slices.Contains(gap.Pods, l.UID) })
		if l == nil || slices.ContainsFunc(l.dips, o.isRoutineForDaemonSet) {
			return ""
		}
		return o.causeOfLoss(l)
	case wire.Denied:
		return o.lastWrite(gap.Began, o.policyInputs(gap, pods)...)
	}
	return o.causeOfFailure(gap.Began, pods...)
}

func endpointLists(gap wire.Gap) []ref {
	lists := []ref{kubeRef("", "endpoints", gap.Namespace, gap.Service)}
	for _, name := range gap.Slices {
		lists = append(lists, kubeRef(discoveryv1.GroupName, "endpointslices", gap.Namespace, name))
	}
	return lists
}

// policyInputs are the policies at both ends of a route, and what has the labels and the port that those look at.
func (o *outages) policyInputs(gap wire.Gap, pods []wire.PodState) []ref {
	namespaces := []string{gap.Namespace, gap.Caller.Namespace}
	subjects := []ref{serviceRef(gap.Route)}
	for r := range o.during.byObject {
		if r.is("networkpolicies") && slices.Contains(namespaces, r.Namespace) || r.is("namespaces") && slices.Contains(namespaces, r.Name) {
			subjects = append(subjects, r)
		}
	}
	for _, pod := range o.pods {
		if pod.Workload == gap.Caller {
			pods = append(pods, pod)
		}
	}
	for _, pod := range pods {
		subjects = append(subjects, podRef(pod))
		if pod.Since.After(o.beganTime) && pod.Since.Before(gap.Began) {
			subjects = append(subjects, workloadRef(pod.Workload))
		}
	}
	return subjects
}

func (o *outages) lastWrite(at time.Time, subjects ...ref) string {
	return blamedCause(o.latest(at, subjects))
}

func blamedCause(w record.Write) string {
	if w.Actor == record.Harness {
		return ""
	}
	return cause(w)
}

// latest leaves out the writes with which controllers only carry out somebody's wish, and those that change no behaviour.
func (o *outages) latest(at time.Time, subjects []ref) (last record.Write) {
	for _, r := range subjects {
		idle := o.idleWrites(r)
		for _, w := range o.during.writesTo(r) {
			decides := w.Actor == record.Remediation || w.Actor == record.Harness || !r.is("nodes", "pods") && o.foreign(w, r)
			if decides && !idle[w.At] && !w.Received.After(at) && w.Received.After(last.Received) {
				last = w
			}
		}
	}
	return last
}

// idleWrites are the times of the writes that only annotated an object, or cordoned a node. Neither takes a pod or a route away.
func (o *outages) idleWrites(r ref) map[time.Time]bool {
	acts := func(change report.FieldChange) bool {
		return !under(change.Field, "metadata.annotations", "spec.unschedulable")
	}
	idle := map[time.Time]bool{}
	was := o.before.get(r)
	for _, e := range o.during.edits(r, was) {
		idle[e.At] = was != nil && !e.opaque && !creates(e.Write) && !slices.ContainsFunc(e.changes, acts)
	}
	return idle
}
