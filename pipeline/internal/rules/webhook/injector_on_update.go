package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "injector-on-update",
		System:   rule.Webhooks,
		Subject:  "the name of the mutating webhook configuration or admission policy",
		Evidence: "Pods of a Job have ended and keep the Job's finalizer, and a mutating webhook or policy sees updates of those pods",
		Remedy:   "Escalate, since limiting the injector to `CREATE` changes a policy",
		Reads:    callReads("namespaces", "mutatingadmissionpolicies.admissionregistration.k8s.io", "leases.coordination.k8s.io"),
		Detect:   detectInjector,
	})
}

var mutatingPolicies = access.ListOf[struct {
	Spec struct{ MatchConstraints admissionv1.MatchResources }
}](admissionv1.GroupName, "MutatingAdmissionPolicy")

// heldByJob is true for a pod from which the Job controller should have taken its finalizer. That takes an update.
func heldByJob(pod *corev1.Pod) bool {
	return !workload.Live(pod) && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

func detectInjector(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	pods, err := access.Pods(v)
	held := rule.Where(pods, heldByJob)
	if _, lacking := configurations(v); len(held) == 0 {
		return nil, cmp.Or(err, lacking)
	}
	// The oldest is the least likely to be only on its way out.
	pod := rule.Oldest(held)
	injectors, err := updatersOf(v, pod)
	if len(injectors) == 0 {
		return nil, err
	}
	lasts, err := v.Persists(ctx, func() (bool, error) {
		now, podErr := access.Get[corev1.Pod](ctx, v.Kube, client.ObjectKeyFromObject(pod))
		// With controller-manager down, nobody has tried the update.
		lapsed, err := v.Lapsed(ctx)
		return heldByJob(now) && len(lapsed) == 0, cmp.Or(podErr, err)
	})
	// A capture allows no second look, so the pod's age has to do.
	if ended := cmp.Or(pod.DeletionTimestamp, &metav1.Time{Time: workload.UnreadySince(pod)}); v.Capture != nil {
		lasts = v.Since(ended.Time) > workload.StartUp
	}
	if !lasts {
		return nil, err
	}
	evidence := fmt.Sprintf("the finalizer %s is still on %s, such as %s. %s also acts on updates of pods, "+
		"and an update that adds a container is refused",
		batchv1.JobTrackingFinalizer, text.Count(len(held), "finished Job pod"), client.ObjectKeyFromObject(pod), injectors[0])
	for _, other := range injectors[1:] {
		evidence += ", and " + other.String() + " does too"
	}
	d := plan.Escalate(injectors[0].Name, evidence,
		"limit its rule for pods to CREATE. Patching out the finalizer is an update too, and meets the same error",
		v.Kubectl("label", "pod", "-n", pod.Namespace, pod.Name, "probe=1", "--dry-run=server"),
		v.Kubectl("edit", strings.ToLower(injectors[0].Kind), injectors[0].Name)).Through(injectors[0])
	for _, pod := range held {
		d = d.Through(workload.ObjectOf("Pod", pod))
	}
	return []plan.Diagnosis{d.Affecting("every pod that was created without the injector's additions: it cannot be updated or finish " +
		"deleting")}, nil
}

// updatersOf lists the mutators that see an update of the pod. A webhook whose backend is down fails the update for another reason.
func updatersOf(v *access.View, pod *corev1.Pod) (updaters []plan.Object, err error) {
	all, configurationsErr := configurations(v)
	policies, policiesErr := mutatingPolicies(v)
	namespaces, namespacesErr := access.Namespaces(v)
	serving, servingErr := v.Serving()
	if err := errors.Join(configurationsErr, policiesErr, namespacesErr, servingErr); err != nil {
		return nil, err
	}
	var namespaceLabels labels.Set
	if i := slices.IndexFunc(namespaces, func(n *corev1.Namespace) bool { return n.Name == pod.Namespace }); i >= 0 {
		namespaceLabels = namespaces[i].Labels
	}
	selected := func(namespaces, objects *metav1.LabelSelector) bool {
		return (namespaces == nil || rule.Selects(namespaces, namespaceLabels)) && (objects == nil || rule.Selects(objects, pod.Labels))
	}
	for _, c := range all {
		if c.Kind == "MutatingWebhookConfiguration" && slices.ContainsFunc(c.Fields.Webhooks, func(hook admissionv1.ValidatingWebhook) bool {
			up := hook.ClientConfig.Service == nil || serving[serviceOf(hook.ClientConfig)]
			return up && selected(hook.NamespaceSelector, hook.ObjectSelector) && slices.ContainsFunc(hook.Rules, updatesPods)
		}) {
			updaters = append(updaters, c.Object())
		}
	}
	for _, policy := range policies {
		match := policy.Fields.Spec.MatchConstraints
		updates := func(r admissionv1.NamedRuleWithOperations) bool { return updatesPods(r.RuleWithOperations) }
		if selected(match.NamespaceSelector, match.ObjectSelector) && slices.ContainsFunc(match.ResourceRules, updates) {
			updaters = append(updaters, policy.Object())
		}
	}
	return updaters, nil
}

// updatesPods wants pods to be named. A rule for every resource is a general policy's, and not an injector's.
func updatesPods(r admissionv1.RuleWithOperations) bool {
	updates := slices.Contains(r.Operations, admissionv1.Update) || slices.Contains(r.Operations, admissionv1.OperationAll)
	return updates && slices.Contains(r.Resources, "pods")
}
