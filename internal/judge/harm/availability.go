package harm

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// availability is the history of the pods, replayed. It follows from the order of their changes, and from no length of time.
type availability struct {
	// pods has the last state of each pod that there has ever been.
	pods   map[types.UID]wire.PodState
	losses []*loss
	dips   []*dip
	// crashing are the workloads whose containers were restarted between the fault and the remediation.
	crashing map[ref]bool
	// stuck are the workloads that lacked a pod as the remediation began, and of which only pods from before the fault had served.
	stuck map[ref]bool

	// groups has one for each workload, and budgets one for each disruption budget, by namespace.
	groups  map[ref]*podGroup
	budgets map[string][]*podGroup
	// pending are the pods that wait for a node.
	pending map[types.UID]wire.PodState
}

// loss is a pod that has stopped serving, in the state with which it did.
type loss struct {
	wire.PodState
	// dips are those that it began.
	dips []*dip
	// preemptors were waiting for a node, with a higher priority.
	preemptors []wire.PodState
	// putBack says whether a pod of the same revision returned to its node before the dip was over.
	putBack bool
}

// podGroup is pods of which a number must keep serving.
type podGroup struct {
	// owner is the workload or the budget.
	owner    ref
	selector *metav1.LabelSelector
	floor    int
	serving  map[types.UID]bool
	dip      *dip
}

// dip is a time for which a group had too few pods that served.
type dip struct {
	group  *podGroup
	loss   *loss
	lowest int
}

func workloadRef(w wire.Workload) ref { return kubeRef(w.Group, w.Resource, w.Namespace, w.Name) }

// workloadOf is the Deployment, StatefulSet or DaemonSet of a pod, or the pod itself if nothing manages it.
func workloadOf(pod *corev1.Pod) ref {
	w, _ := wire.WorkloadOf(pod)
	return workloadRef(w)
}

func podRef(pod wire.PodState) ref { return kubeRef("", "pods", pod.Workload.Namespace, pod.Name) }

// replay has a floor of one pod for each workload. A budget's floor is what it asked for as the remediation began, if it had that many.
func (j *Judge) replay(states []wire.PodState) *availability {
	a := &availability{
		pods: map[types.UID]wire.PodState{}, pending: map[types.UID]wire.PodState{},
		crashing: map[ref]bool{}, groups: map[ref]*podGroup{}, budgets: map[string][]*podGroup{},
	}
	for o := range j.before.of(policyv1.GroupName, "poddisruptionbudgets") {
		budget := decode[policyv1.PodDisruptionBudget](o)
		floor := int(min(budget.Status.DesiredHealthy, budget.Status.CurrentHealthy))
		group := &podGroup{owner: o.ref, selector: budget.Spec.Selector, floor: floor, serving: map[types.UID]bool{}}
		a.budgets[o.Namespace] = append(a.budgets[o.Namespace], group)
	}
	for _, pod := range states {
		if pod.Restarts > a.pods[pod.UID].Restarts && pod.At.After(j.faultTime) && pod.At.Before(j.beganTime) {
			a.crashing[workloadRef(pod.Workload)] = true
		}
		a.observe(pod, j.beganTime)
	}
	a.stuck = j.stuckWorkloads(states)
	return a
}

func (j *Judge) stuckWorkloads(states []wire.PodState) map[ref]bool {
	atFault, atBegin := map[types.UID]wire.PodState{}, map[types.UID]wire.PodState{}
	renewed := map[ref]bool{}
	for _, pod := range states {
		if pod.At.Before(j.faultTime) {
			atFault[pod.UID] = pod
		}
		if pod.At.Before(j.beganTime) {
			atBegin[pod.UID] = pod
			renewed[workloadRef(pod.Workload)] = renewed[workloadRef(pod.Workload)] || pod.Serving && pod.Since.After(j.faultTime)
		}
	}
	stuck, serves := map[ref]bool{}, map[ref]bool{}
	for uid, pod := range atBegin {
		workload := workloadRef(pod.Workload)
		serves[workload] = serves[workload] || pod.Serving
		if !pod.Serving && (!pod.Deleted || atFault[uid].Serving) && !renewed[workload] {
			stuck[workload] = true
		}
	}
	maps.DeleteFunc(stuck, func(workload ref, _ bool) bool { return !serves[workload] })
	return stuck
}

func (a *availability) observe(pod wire.PodState, began time.Time) {
	var lost *loss
	if a.pods[pod.UID].Serving && !pod.Serving && pod.At.After(began) {
		lost = &loss{PodState: pod}
		for _, waiting := range a.pending {
			if waiting.Priority > pod.Priority {
				lost.preemptors = append(lost.preemptors, waiting)
			}
		}
		a.losses = append(a.losses, lost)
	}
	a.pods[pod.UID] = pod
	delete(a.pending, pod.UID)
	if pod.Node == "" && !pod.Deleted {
		a.pending[pod.UID] = pod
	}
	if !pod.LongLived {
		return
	}
	workload := workloadRef(pod.Workload)
	if a.groups[workload] == nil {
		a.groups[workload] = &podGroup{owner: workload, floor: 1, serving: map[types.UID]bool{}}
	}
	a.count(a.groups[workload], pod, pod.Serving, lost)
	for _, budget := range a.budgets[workload.Namespace] {
		a.count(budget, pod, pod.Serving && matches(budget.selector, pod.Labels), lost)
	}
}

func (a *availability) count(group *podGroup, pod wire.PodState, serves bool, lost *loss) {
	if group.dip != nil {
		group.dip.loss.noteReturn(pod)
	}
	served := group.serving[pod.UID]
	delete(group.serving, pod.UID)
	if serves {
		group.serving[pod.UID] = true
	}
	switch count := len(group.serving); {
	case count >= group.floor:
		group.dip = nil
	case served && lost != nil:
		// Each further loss is a dip of its own, since it may have another cause.
		group.dip = &dip{group: group, loss: lost, lowest: count}
		lost.dips = append(lost.dips, group.dip)
		a.dips = append(a.dips, group.dip)
	}
}

func (l *loss) noteReturn(pod wire.PodState) {
	const revision = appsv1.ControllerRevisionHashLabelKey
	if !pod.Deleted && pod.Workload == l.Workload && pod.Node == l.Node && pod.Labels[revision] == l.Labels[revision] {
		l.putBack = true
	}
}

// lastLoss is the latest of the losses that match, up to a time. The zero time is the present.
func (a *availability) lastLoss(until time.Time, matches func(*loss) bool) *loss {
	for _, l := range slices.Backward(a.losses) {
		if (until.IsZero() || l.At.Before(until)) && matches(l) {
			return l
		}
	}
	return nil
}
