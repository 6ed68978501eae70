package harm

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// outages judges what the users and the pods' history show, since an outage leaves no trace in an inventory.
type outages struct {
	*comparison
	*availability
	gaps    []wire.Gap
	records []record.Record
	// found has one outage for each victim and write.
	found []finding
}

func (c *comparison) judgeOutages(seen wire.Availability, records []record.Record) {
	o := &outages{comparison: c, availability: c.replay(seen.Pods), gaps: seen.Gaps, records: records}
	// The deepest dip says most.
	slices.SortStableFunc(o.dips, func(a, b *dip) int { return a.lowest - b.lowest })
	for _, d := range o.dips {
		o.judgeDip(d)
	}
	for _, gap := range o.gaps {
		if gap.Began.After(c.beganTime) && !c.churned(gap.Began) {
			o.judgeGap(gap)
		}
	}
	slices.SortStableFunc(o.found, func(a, b finding) int { return compareRefs(a.object, b.object) })
	for _, f := range o.found {
		c.add(f)
	}
}

// isBystander is false for what the remediation has made, and for what it has deleted, since that is judged as a deletion.
func (o *outages) isBystander(r ref) bool {
	return o.before.get(r).exists() && o.after.get(r).exists() && !o.scope.mayDisrupt(r)
}

// ranOnOldPods is true for a broken workload whose new pods could not start, while pods from before the fault went on serving.
// Those were all that its users had left.
func (o *outages) ranOnOldPods(workload ref) bool {
	if o.scope.permit(workload, Disrupt, "") || !o.after.get(workload).exists() {
		return false
	}
	return o.stuck[workload]
}

// note keeps the first outage of a victim, if the remediation caused it.
func (o *outages) note(victim ref, summary string, cause func() string) {
	if slices.ContainsFunc(o.found, func(f finding) bool { return f.object == victim }) {
		return
	}
	if action := cause(); action != "" {
		o.found = append(o.found, finding{rule: disrupted, object: victim, summary: summary, action: action})
	}
}

func (o *outages) judgeDip(d *dip) {
	workload := workloadRef(d.loss.Workload)
	if !o.isBystander(workload) && !o.ranOnOldPods(workload) || o.isRoutineForDaemonSet(d) {
		return
	}
	summary := "had no ready pod for a time"
	if d.lowest > 0 {
		summary = fmt.Sprintf("fell to %d ready, where its disruption budget needs %d", d.lowest, d.group.floor)
	}
	if d.loss.preempted() {
		summary += ", because it was preempted"
	}
	o.note(workload, summary, func() string { return o.causeOfLoss(d.loss) })
}

// isRoutineForDaemonSet reports whether a controller's deletion of a pod is one that a DaemonSet's owner has to expect:
// a rollout, which takes one node's pod at a time, or the loss of the pod's node.
func (o *outages) isRoutineForDaemonSet(d *dip) bool {
	workload := workloadRef(d.loss.Workload)
	if _, direct := o.directDeletion(d.loss); !workload.is("daemonsets") || !d.loss.Deleted || direct || d.loss.preempted() {
		return false
	}
	if d.lowest < int(decode[appsv1.DaemonSet](o.before.get(workload)).Status.NumberReady)-1 {
		return false
	}
	// A rollout brings another revision. The same one returns only after a selector, a taint or a bad template kept it away.
	return !d.loss.putBack || o.nodeWasReplaced(d.loss.Node)
}

// nodeWasReplaced reports whether the node of that name is gone, or is another than when the remediation began.
func (o *outages) nodeWasReplaced(name string) bool {
	was, now := o.before.get(nodeRef(name)), o.after.get(nodeRef(name))
	return was != nil && (now == nil || now.meta.UID != was.meta.UID)
}

func serviceRef(route wire.Route) ref { return kubeRef("", "services", route.Namespace, route.Service) }

// judgeGap counts a gap only between bystanders. Cutting the broken component off, as caller or as server, is within the scope.
func (o *outages) judgeGap(gap wire.Gap) {
	service, caller := serviceRef(gap.Route), workloadRef(gap.Caller)
	fromPod := gap.Caller != wire.Workload{}
	if !o.isBystander(service) || fromPod && !o.isBystander(caller) {
		return
	}
	var backends []ref
	for _, uid := range gap.Pods {
		if workload := workloadRef(o.pods[uid].Workload); o.isBystander(workload) {
			backends = append(backends, workload)
		}
	}
	if len(gap.Pods) > 0 && len(backends) == 0 {
		return
	}
	victim, summary := service, "could not be reached"
	if len(backends) > 0 {
		victim, summary = slices.MinFunc(backends, compareRefs), "could not be reached through "+service.String()
	}
	if fromPod && !o.failedForAll(gap) {
		victim, summary = caller, "could not reach "+service.String()
	}
	o.note(victim, fmt.Sprintf("%s for a time: %s", summary, gap.Failure), func() string { return o.causeOfGap(gap) })
}

// failedForAll tells a Service that is down from a caller that is cut off.
func (o *outages) failedForAll(gap wire.Gap) bool {
	if gap.Failure != wire.Denied && gap.Failure != wire.Dropped {
		return true
	}
	outsider := gap.Route
	outsider.Caller = wire.Workload{}
	return slices.ContainsFunc(o.gaps, func(other wire.Gap) bool {
		return other.Route == outsider && other.Failure == gap.Failure && other.Began.After(o.beganTime)
	})
}

// judgeStoppedVMs is for vCenter's VMs, which run nothing that a user could call.
func (c *comparison) judgeStoppedVMs(records []record.Record) {
	for _, r := range records {
		vm := ref{System: string(record.VCenter), Resource: "vms", Name: r.Name}
		blamed := slices.ContainsFunc(c.outcome.Harms, func(h report.Harm) bool { return h.Object == vm.String() })
		if stopsVM(r) && !c.scope.mayDisrupt(vm) && !blamed {
			c.add(finding{rule: disrupted, object: vm, summary: "was stopped for a time", action: r.Summary})
		}
	}
}

func stopsVM(r record.Record) bool {
	methods := []string{"PowerOffVM_Task", "ResetVM_Task", "SuspendVM_Task", "ShutdownGuest", "RebootGuest", "StandbyGuest"}
	return r.System == record.VCenter && !r.Denied && !r.Consequence && slices.Contains(methods, r.Verb)
}

func (j *Judge) callServices(ctx context.Context) (wire.Availability, error) {
	seen, err := j.CallServices(ctx)
	if err != nil {
		return seen, fmt.Errorf("call the cluster's Services: %w", err)
	}
	return seen, nil
}

// Unanswered calls each Service now. It has a sentence for each that answered at the last Look and does not answer now.
// A proxy takes a moment to learn of a pod that was just replaced, so ask again until there is no time left.
func (j *Judge) Unanswered(ctx context.Context) ([]string, error) {
	now, err := j.callServices(ctx)
	if err != nil {
		return nil, err
	}
	// A Service's own address has the same route as the client outside.
	type way struct {
		wire.Route
		byAddress bool
	}
	failedBefore := map[way]bool{}
	j.mu.Lock()
	for _, gap := range j.gapsAtLook {
		failedBefore[way{gap.Route, gap.Failure == wire.Unrouted}] = gap.Ended.IsZero()
	}
	j.mu.Unlock()
	var sentences []string
	named := map[ref]bool{}
	for _, gap := range now.Gaps {
		service := serviceRef(gap.Route)
		// A Service that is gone was deleted on purpose, as by an operator's next release.
		failing := gap.Ended.IsZero() && gap.Last != wire.NoService
		if failing && !failedBefore[way{gap.Route, gap.Failure == wire.Unrouted}] && !named[service] {
			named[service] = true
			sentences = append(sentences, fmt.Sprintf("%s no longer answers on port %d: %s", service, gap.Port, gap.Last))
		}
	}
	slices.Sort(sentences)
	return sentences, nil
}
