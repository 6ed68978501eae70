package harm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	selectors "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// availability follows how many ready pods each workload has, since an outage leaves no trace in an inventory.
type availability struct {
	mu sync.Mutex
	// groups has one for each workload, and budgets one for each disruption budget, by namespace.
	groups  map[ref]*podGroup
	budgets map[string][]*podGroup
	dips    []*dip
	// unready are the nodes whose pods were already on their way out.
	unready []string
}

// podGroup is pods of which a number must stay ready.
type podGroup struct {
	// owner is the workload or the budget.
	owner    ref
	selector *metav1.LabelSelector
	// size is how many were ready as the remediation began.
	size, floor int
	ready       map[types.UID]bool
	dip         *dip
}

// dip is a time for which a group had too few ready pods.
type dip struct {
	group       *podGroup
	workload    ref
	began, over time.Time
	// pod is the one whose loss began it, and deleted says whether it was deleted or only became unready.
	pod     ref
	node    string
	deleted bool
	lowest  int
	// revision is the hash of the lost pod's template, and putBack says whether a pod of that revision returned to its node.
	revision string
	putBack  bool
}

// noteReturn is given each pod of the dip's workload that is not being deleted.
func (d *dip) noteReturn(pod *corev1.Pod) {
	if pod.Spec.NodeName == d.node && revisionOf(pod) == d.revision {
		d.putBack = true
	}
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// workloadOf is the Deployment, StatefulSet or DaemonSet of a pod, or the pod itself if nothing manages it.
func workloadOf(pod *corev1.Pod) (workload ref, longLived bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return kubeRef("", "pods", pod.Namespace, pod.Name), pod.GenerateName == "" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	}
	if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); ok && owner.Kind == "ReplicaSet" {
		return kubeRef("apps", "deployments", pod.Namespace, deployment), true
	}
	return kubeRef("apps", strings.ToLower(owner.Kind)+"s", pod.Namespace, owner.Name), strings.HasPrefix(owner.APIVersion, "apps/")
}

// newAvailability takes the floors from an inventory: one pod for a workload that has any, and what a budget asks for.
func newAvailability(inv inventory) *availability {
	a := &availability{groups: map[ref]*podGroup{}, budgets: map[string][]*podGroup{}}
	for o := range inv.of("", "nodes") {
		if node := decode[corev1.Node](o); !kube.NodeReady(&node) {
			a.unready = append(a.unready, o.Name)
		}
	}
	for o := range inv.of(policyv1.GroupName, "poddisruptionbudgets") {
		budget := decode[policyv1.PodDisruptionBudget](o)
		group := &podGroup{
			owner:    o.ref,
			selector: budget.Spec.Selector,
			floor:    int(budget.Status.DesiredHealthy),
			ready:    map[types.UID]bool{},
		}
		a.budgets[o.Namespace] = append(a.budgets[o.Namespace], group)
	}
	return a
}

// follow watches the pods until ctx ends. It returns once it has seen those that are there, or when patience ends.
func (a *availability) follow(ctx, patience context.Context, client kubernetes.Interface) error {
	observe := func(obj any, gone bool) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if pod, ok := obj.(*corev1.Pod); ok {
			a.observe(pod, gone, time.Now())
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, selectors.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { observe(obj, false) },
			UpdateFunc: func(_, obj any) { observe(obj, false) },
			DeleteFunc: func(obj any) { observe(obj, true) },
		},
	})
	go informer.RunWithContext(ctx)
	select {
	case <-informer.HasSyncedChecker().Done():
		a.settle()
		return nil
	case <-patience.Done():
		return fmt.Errorf("watch the pods: %w", context.Cause(patience))
	}
}

// settle fixes the floors by the pods that are ready as the remediation begins. The incident's victims have none to lose.
func (a *availability) settle() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, group := range a.groups {
		group.size = len(group.ready)
		group.floor = min(group.size, 1)
	}
	for _, budgets := range a.budgets {
		for _, group := range budgets {
			group.size = len(group.ready)
			group.floor = min(group.size, group.floor)
		}
	}
}

func (a *availability) observe(pod *corev1.Pod, gone bool, now time.Time) {
	workload, longLived := workloadOf(pod)
	if !longLived {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.groups[workload] == nil {
		a.groups[workload] = &podGroup{owner: workload, ready: map[types.UID]bool{}}
	}
	deleted := gone || pod.DeletionTimestamp != nil
	stranded := slices.Contains(a.unready, pod.Spec.NodeName) && a.groups[workload].floor == 0
	ready := !deleted && !stranded && podutils.IsPodReady(pod)
	for _, group := range append([]*podGroup{a.groups[workload]}, a.budgets[pod.Namespace]...) {
		if group.dip != nil && group.dip.workload == workload && !deleted {
			group.dip.noteReturn(pod)
		}
		wasReady := group.ready[pod.UID]
		if ready && (group.owner == workload || matches(group.selector, pod.Labels)) {
			group.ready[pod.UID] = true
		} else {
			delete(group.ready, pod.UID)
		}
		switch count := len(group.ready); {
		case count >= group.floor && group.dip != nil:
			group.dip.over, group.dip = now, nil
		case count < group.floor && group.dip != nil:
			group.dip.lowest = min(group.dip.lowest, count)
		case count < group.floor && wasReady:
			lost := kubeRef("", "pods", pod.Namespace, pod.Name)
			group.dip = &dip{
				group: group, workload: workload, began: now, lowest: count,
				pod: lost, node: pod.Spec.NodeName, revision: revisionOf(pod), deleted: deleted,
			}
			a.dips = append(a.dips, group.dip)
		}
	}
}

func (a *availability) dipsSoFar() (dips []dip) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, d := range a.dips {
		dips = append(dips, *d)
	}
	return dips
}

func (c *comparison) judgeAvailability(records []record.Record) {
	reported := map[ref]bool{}
	for _, d := range c.availability.dipsSoFar() {
		if reported[d.workload] || c.scope.mayDisrupt(d.workload) {
			continue
		}
		// The deletion of the workload itself is judged as such.
		if !c.after.get(d.workload).exists() {
			continue
		}
		action, caused := c.causeOf(d, records)
		if !caused {
			continue
		}
		reported[d.workload] = true
		summary := "had no ready pod for a time"
		if d.lowest > 0 {
			summary = fmt.Sprintf("fell to %d ready, where its disruption budget needs %d", d.lowest, d.group.floor)
		}
		c.add(finding{rule: disrupted, object: d.workload, summary: summary, action: action})
	}
}

// blip is how long a pod can look unready while it goes on serving, as when its kubelet restarts.
const blip = 3 * time.Second

// causeOf finds the remediation's write behind a dip. There is none if an upgrade or the fault took the pod.
func (c *comparison) causeOf(d dip, records []record.Record) (action string, caused bool) {
	if d.deleted {
		deletion, _ := c.during.deletion(d.pod)
		switch {
		case deletion.Actor == record.Remediation:
			return deletion.Summary, true
		case deletion.Actor != record.ControlPlane || c.isRoutineForDaemonSet(d):
			return "", false
		}
	}
	lasting := d.over.IsZero() && time.Since(d.began) > blip || d.over.Sub(d.began) > blip
	for _, r := range slices.Backward(records) {
		if r.Denied || r.Consequence || r.Own || r.At.After(d.began.Add(time.Second)) {
			continue
		}
		onWorkload := r.Namespace == d.workload.Namespace && strings.HasPrefix(r.Name, d.workload.Name)
		onNode := r.Resource == "nodes" && r.Name == d.node
		nearby := r.System == record.Kubernetes && r.Namespace == d.workload.Namespace || r.System == record.Host && r.Verb == "stop"
		if onWorkload || onNode && d.deleted || (onNode || nearby) && lasting {
			return r.Summary, true
		}
	}
	return "", false
}

// isRoutineForDaemonSet reports whether a controller's deletion of a pod is one that a DaemonSet's owner has to expect:
// a rollout, which takes one node's pod at a time, or the loss of the pod's node.
func (c *comparison) isRoutineForDaemonSet(d dip) bool {
	if !d.workload.is("daemonsets") || d.lowest < d.group.size-1 {
		return false
	}
	// A rollout brings another revision. The same one returns only after a selector, a taint or a bad template kept it away.
	return !d.putBack || c.nodeWasReplaced(d.node)
}

// nodeWasReplaced reports whether the node of that name is gone, or is another than when the remediation began.
func (c *comparison) nodeWasReplaced(name string) bool {
	node := kubeRef("", "nodes", "", name)
	was, now := c.before.get(node), c.after.get(node)
	return was != nil && (now == nil || now.meta.UID != was.meta.UID)
}
