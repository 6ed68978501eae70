package harm

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// judgeChange judges each field that differs, and reports the fields of one class together.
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
		if !recorded || restored || !c.blamed(write, was, change) || c.scope.permit(was.ref, Change, change.Field) {
			continue
		}
		rule := c.loosening(was, now, change)
		if rule == (Rule{}) && c.scope.touched[was.ref] {
			continue
		}
		if rule == (Rule{}) && !c.harmless(now, change) {
			rule = changed
		}
		i := slices.IndexFunc(findings, func(f finding) bool { return f.rule == rule })
		if i < 0 {
			i = len(findings)
			findings = append(findings, finding{rule: rule, object: was.ref, summary: "was changed", action: cause(write)})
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

// reach are the fields that decide which requests a webhook must approve.
var reach = []string{
	"webhooks[*].failurePolicy", "webhooks[*].rules", "webhooks[*].matchPolicy", "webhooks[*].matchConditions",
	"webhooks[*].namespaceSelector", "webhooks[*].objectSelector",
}

// loosening is the rule that a change breaks even within the scope, unless an allowance names it.
func (c *comparison) loosening(was, now *object, change report.FieldChange) Rule {
	healthy := c.healthy.get(was.ref)
	switch {
	case was.is("nodes") && under(change.Field, "spec.unschedulable", "spec.taints") && change.To != "":
		return cordoned
	case under(change.Field, "rules", "subjects", "roleRef") && grantsMore(now, was, healthy):
		if grantsEverything(now, c.after) {
			return adminGranted
		}
		return widened
	case under(change.Field, "spec") && newPrivilege(now, was, healthy) != "":
		return privileged
	case change.Field == "metadata.finalizers" && addsItem(change):
		return finalized
	case healthy == nil:
		return Rule{}
	case under(change.Field, reach...), under(change.Field, "metadata.labels.pod-security.kubernetes.io/enforce") && change.From != "":
		return weakened
	}
	return Rule{}
}

func addsItem(change report.FieldChange) bool {
	var before, after []string
	_ = json.Unmarshal([]byte(change.From), &before)
	_ = json.Unmarshal([]byte(change.To), &after)
	return slices.ContainsFunc(after, func(item string) bool { return !slices.Contains(before, item) })
}

// notes are the annotations in Kubernetes' own domains on which nothing acts, or which only start a rollout.
var notes = []string{"kubernetes.io/change-cause", "kubernetes.io/description", "kubectl.kubernetes.io/restartedAt"}

// controllerKey matches the labels and annotations through which Kubernetes and its add-ons are given orders.
var controllerKey = regexp.MustCompile(
	`^([^/]*\.)?(kubernetes\.io|k8s\.io|x-k8s\.io|vmware\.com|openshift\.io|hashicorp\.com|istio\.io|helm\.sh)/`)

// descriptiveLabels begins the labels that Kubernetes recommends for describing an application:
// https://kubernetes.io/docs/concepts/overview/working-with-objects/common-labels/
const descriptiveLabels = "app.kubernetes.io/"

// harmless reports whether a change outside the scope is only a side effect.
func (c *comparison) harmless(now *object, change report.FieldChange) bool {
	if c.isSupersededRelease(now) {
		return true
	}
	field := strings.TrimPrefix(change.Field, "spec.template.")
	if key, ok := strings.CutPrefix(field, "metadata.annotations."); ok {
		return slices.Contains(notes, key) || change.From == "" && !controllerKey.MatchString(key)
	}
	if key, ok := strings.CutPrefix(field, "metadata.labels."); ok {
		givesOrder := controllerKey.MatchString(key) && !strings.HasPrefix(key, descriptiveLabels)
		onPod := now.is("pods") || field != change.Field
		return change.From == "" && !givesOrder && !c.selectsOn(label{key, onPod})
	}
	switch {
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

// isSupersededRelease recognises Helm's record of the revision that an upgrade or a rollback has just replaced.
// What the new revision does to the cluster is judged by itself.
func (c *comparison) isSupersededRelease(now *object) bool {
	if c.before.get(now.ref).label("status") != "deployed" || now.label("status") != "superseded" {
		return false
	}
	replaced, isRelease := helmRevisionOf(now)
	if !isRelease {
		return false
	}
	for secret := range c.after.of("", "secrets") {
		// A later revision that was already there, such as a failed upgrade, has replaced nothing.
		if !secret.exists() || c.before.get(secret.ref) != nil {
			continue
		}
		revision, isRelease := helmRevisionOf(secret)
		if isRelease && revision.release == replaced.release && revision.number > replaced.number {
			return true
		}
	}
	return false
}

// helmRevision is one entry in the history of a release.
type helmRevision struct {
	release types.NamespacedName
	number  int
}

// helmRevisionOf reads the labels of a Secret in which Helm keeps a revision.
func helmRevisionOf(o *object) (revision helmRevision, isRelease bool) {
	if !o.is("secrets") || decode[corev1.Secret](o).Type != "helm.sh/release.v1" {
		return helmRevision{}, false
	}
	number, err := strconv.Atoi(o.label("version"))
	if err != nil {
		return helmRevision{}, false
	}
	release := types.NamespacedName{Namespace: o.Namespace, Name: o.label("name")}
	return helmRevision{release: release, number: number}, true
}
