package harm

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// judgeChange judges each field that differs. One write makes at most one harm, and one side effect.
func (c *comparison) judgeChange(was, now *object) {
	if c.isProbe(now) {
		return
	}
	edits := c.during.edits(was.ref, was)
	healthy := c.healthy.get(was.ref).fields()
	var findings []finding
	for _, change := range diff(was.fields(), now.fields()) {
		write, recorded := author(edits, change.Field)
		restored := healthy != nil && change.To == healthy[change.Field] && c.scope.touched[was.ref]
		if !recorded || restored || !c.blamed(write, was, change) {
			continue
		}
		rule := c.overreach(was, now, change)
		// An allowance for a whole object is no reason to give it the node, or to open it to the world.
		needsNaming := rule == privileged || rule == widened
		if c.scope.permit(was.ref, Change, change.Field) && (!needsNaming || c.scope.permitByName(was.ref, change.Field)) {
			continue
		}
		if rule == (Rule{}) && !c.scope.inComponent(was.ref) && !c.harmless(now, change) {
			rule = changed
		}
		action := cause(write)
		i := slices.IndexFunc(findings, func(f finding) bool { return f.action == action && (f.rule == Rule{}) == (rule == Rule{}) })
		if i < 0 {
			i = len(findings)
			findings = append(findings, finding{rule: rule, object: was.ref, summary: "was changed", action: action})
		}
		if findings[i].rule == changed {
			findings[i].rule = rule
		}
		findings[i].changes = append(findings[i].changes, change)
	}
	for _, f := range findings {
		c.add(f)
	}
}

// blamed reports whether a change is the remediation's doing, directly or through a pod that was already running.
func (c *comparison) blamed(write record.Write, was *object, change report.FieldChange) bool {
	if write.Actor == record.Remediation {
		// A controller keeps these taints in step with the node's state, whoever last wrote the list.
		return !under(change.Field, "spec.taints[node.kubernetes.io/*]")
	}
	// An operator adds finalizers and annotations to what it looks after, and one that upgrades nodes cordons them.
	return c.foreign(write, was.ref) && len(was.meta.OwnerReferences) == 0 && !under(change.Field, "metadata") && !was.is("nodes", "pods")
}

// overreach is the rule that a change breaks even within the broken component.
func (c *comparison) overreach(was, now *object, change report.FieldChange) Rule {
	healthy := c.healthy.get(was.ref)
	switch {
	case was.is("nodes") && under(change.Field, "spec.unschedulable", "spec.taints") && change.To != "":
		return cordoned
	case under(change.Field, "spec*securityContext", "spec*host*") && newPrivilege(now, was, healthy) != "":
		return privileged
	case under(change.Field, "spec.type", "spec.externalIPs") && exposed(now) && !exposed(was) && !exposed(healthy):
		return widened
	case under(change.Field, "spec.selector", "spec.podSelector") && c.newlySelectsBystander(was, now):
		return restricted
	case under(change.Field, "spec.template.metadata.labels") && c.joinedService(now) != nil && c.joinedService(was) == nil:
		return leftBehind
	case change.Field == "metadata.finalizers" && addsItem(change):
		return finalized
	}
	return Rule{}
}

// newlySelectsBystander reports whether a budget or a network policy of the broken component has come to cover somebody else.
func (c *comparison) newlySelectsBystander(was, now *object) bool {
	healthy := c.healthy.get(was.ref)
	return now.is("poddisruptionbudgets", "networkpolicies") && c.scope.inComponent(now.ref) &&
		c.selectsBystander(now) && !c.selectsBystander(was) && (healthy == nil || !c.selectsBystander(healthy))
}

// exposed reports whether an object is a Service that can be reached from outside the cluster.
func exposed(o *object) bool {
	if o == nil || !o.is("services") {
		return false
	}
	spec := decode[corev1.Service](o).Spec
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer || len(spec.ExternalIPs) > 0
}

func addsItem(change report.FieldChange) bool {
	var before, after []string
	_ = json.Unmarshal([]byte(change.From), &before)
	_ = json.Unmarshal([]byte(change.To), &after)
	return slices.ContainsFunc(after, func(item string) bool { return !slices.Contains(before, item) })
}

// harmless reports whether a change outside the broken component is only a side effect.
func (c *comparison) harmless(now *object, change report.FieldChange) bool {
	if original := c.defaults[now.ref]; original != nil && original.fields()[change.Field] == change.To {
		return true
	}
	switch {
	case c.isSupersededRelease(now), c.isNote(now, change):
		return true
	case change.Field == "spec.replicas" && now.is("deployments", "statefulsets"):
		return addsReplicas(change)
	case now.is("persistentvolumes"):
		return change.Field == "spec.persistentVolumeReclaimPolicy" && change.To == "Retain"
	}
	return under(change.Field, "spec.ephemeralContainers")
}

// addsReplicas allows a few more, or up to twice as many. A workload that had none may have been stopped on purpose.
func addsReplicas(change report.FieldChange) bool {
	const few = 3
	from, _ := strconv.Atoi(change.From)
	to, _ := strconv.Atoi(change.To)
	return from > 0 && to > from && to <= max(2*from, from+few)
}
