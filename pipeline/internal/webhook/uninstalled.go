package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// unowned tells a backend that was uninstalled from one that something other than a Deployment runs.
func (b *backend) unowned(ctx context.Context, service *corev1.Service, evidence string) (*plan.Diagnosis, error) {
	other, here := len(service.Spec.Selector) == 0, client.InNamespace(service.Namespace)
	err := errors.Join(
		access.Pages(ctx, b.kube, &appsv1.StatefulSetList{}, func(page *appsv1.StatefulSetList) {
			other = other || slices.ContainsFunc(page.Items, func(s appsv1.StatefulSet) bool { return access.Selects(service, s.Spec.Template.Labels) })
		}, here),
		access.Pages(ctx, b.kube, &appsv1.DaemonSetList{}, func(page *appsv1.DaemonSetList) {
			other = other || slices.ContainsFunc(page.Items, func(d appsv1.DaemonSet) bool { return access.Selects(service, d.Spec.Template.Labels) })
		}, here))
	if err != nil || other {
		return b.escalate(evidence, "its backend is not a Deployment: repair it by hand", b.Kubectl("get", "all", "-n", service.Namespace)), err
	}
	return b.abandoned(evidence + ", and no workload is behind it")
}

// abandoned deletes a configuration only if it is an injector of pods that no pod asks for.
// Nothing can show that any other webhook is unused: it protects whoever comes next.
func (b *backend) abandoned(evidence string) (*plan.Diagnosis, error) {
	if b.converts() {
		return b.escalate(evidence, "reinstall the backend"), nil
	}
	if b.owner.Kind != "MutatingWebhookConfiguration" || !b.whole || !b.injectsOnRequest() {
		return b.escalate(evidence, "reinstall the backend, or delete the configuration if it is no longer wanted"), nil
	}
	all, err := b.Users()
	if users := all.Of(b.names()); len(users) > 0 {
		return b.escalate(fmt.Sprintf("%s; %d pods and workloads use it, such as %s", evidence, len(users), users[0].Key()), "reinstall the backend"), err
	}
	remove := action.DeleteConfiguration{Configuration: b.owner, Hooks: b.names(), Service: action.Key(b.service)}
	return new(plan.Repair(format.WebhookBackendDown, b.owner.Name, evidence+"; no pod uses it",
		plan.Do(remove, "delete configuration "+b.owner.Name, "an uninstall left it behind").Disrupting().Lasting())), err
}

// injectsOnRequest is false for a webhook that sees more than pods, or that a label switches on: its users need not name it.
func (b *backend) injectsOnRequest() bool {
	return !slices.ContainsFunc(b.hooks, func(hook admissionv1.ValidatingWebhook) bool {
		return !access.Traceable(hook.Name) || !selects(hook.NamespaceSelector, nil) || !selects(hook.ObjectSelector, nil) ||
			slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool { return !slices.Equal(r.Resources, []string{"pods"}) })
	})
}
