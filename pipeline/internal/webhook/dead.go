package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// startUp is how long a backend's pod may take before it counts as stuck.
const startUp = 5 * time.Minute

// diagnoseDead returns nil if the backend serves, or is on its way to.
func (b *backend) diagnoseDead(ctx context.Context) (*plan.Diagnosis, error) {
	var service corev1.Service
	if err := b.kube.Get(ctx, b.service, &service); client.IgnoreNotFound(err) != nil {
		return nil, err
	} else if err != nil {
		return b.abandoned(ctx, fmt.Sprintf("webhook %s must not fail, and its service %s does not exist", b.hooks[0].Name, b.service))
	}
	if ready, err := access.ReadyEndpoints(ctx, b.kube, b.service); err != nil || ready > 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, err
	}
	evidence := fmt.Sprintf("webhook %s must not fail, and service %s has no ready endpoint", b.hooks[0].Name, b.service)
	d, err := access.Behind(ctx, b.kube, &service)
	if err != nil {
		return nil, err
	}
	if d == nil {
		return b.unowned(ctx, &service, evidence)
	}
	pods, err := access.PodsOf(ctx, b.kube, d)
	if err != nil {
		return nil, err
	}
	var fix []plan.Step
	switch trouble := podTrouble(pods); {
	case *d.Spec.Replicas == 0:
		evidence += fmt.Sprintf(": deployment %s is scaled to zero", d.Name)
		fix = append(fix, plan.Step{Name: "scale deployment " + d.Name + " to 1", Reason: "the webhook needs a backend", Run: func(ctx context.Context) error {
			return access.Scale(ctx, b.kube, d, 1)
		}})
	case trouble != "":
		evidence += ": " + trouble
		previous, err := previousRevision(ctx, b.kube, d)
		if err != nil || previous == nil {
			return b.escalate(evidence, "deployment "+d.Name+" has no earlier revision to go back to: read its logs"), err
		}
		fix = append(fix, rollBack(b.kube, d, previous))
	case slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp == nil }):
		return nil, nil
	}
	deadlocked, err := b.intercepts(ctx, d)
	switch {
	case err != nil:
		return nil, err
	case deadlocked:
		evidence += "; the webhook also blocks its own pods"
		fix = b.whileIgnored(d, fix)
	case len(fix) == 0:
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure {
				return b.escalate(evidence+": "+c.Message, "remove what keeps deployment "+d.Name+" from creating pods"), nil
			}
		}
		return nil, nil
	}
	return new(plan.Repair(format.WebhookBackendDown, b.configuration.GetName(), evidence, b.serving, fix...)), nil
}

func (b *backend) serving(ctx context.Context) error { return access.Serving(ctx, b.kube, b.service) }

func (b *backend) escalate(evidence, advice string) *plan.Diagnosis {
	return new(plan.Escalate(format.WebhookBackendDown, b.configuration.GetName(), evidence, advice))
}

// podTrouble describes a pod that will not come up by itself.
func podTrouble(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); exit != nil && exit.ExitCode != 0 && !c.Ready && pod.DeletionTimestamp == nil {
				return fmt.Sprintf("pod %s exits with status %d", pod.Name, exit.ExitCode)
			}
			if w := c.State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
				return fmt.Sprintf("pod %s is in %s", pod.Name, w.Reason)
			}
		}
		if age := time.Since(pod.CreationTimestamp.Time); age > startUp && pod.DeletionTimestamp == nil {
			return fmt.Sprintf("pod %s is %s and not ready", pod.Name, pod.Status.Phase)
		}
	}
	return ""
}

// unowned tells a backend that was uninstalled from one that something other than a Deployment runs.
func (b *backend) unowned(ctx context.Context, service *corev1.Service, evidence string) (*plan.Diagnosis, error) {
	var sets appsv1.StatefulSetList
	var daemons appsv1.DaemonSetList
	if err := errors.Join(b.kube.List(ctx, &sets, client.InNamespace(service.Namespace)), b.kube.List(ctx, &daemons, client.InNamespace(service.Namespace))); err != nil {
		return nil, err
	}
	if len(service.Spec.Selector) == 0 ||
		slices.ContainsFunc(sets.Items, func(s appsv1.StatefulSet) bool { return access.Selects(service, s.Spec.Template.Labels) }) ||
		slices.ContainsFunc(daemons.Items, func(d appsv1.DaemonSet) bool { return access.Selects(service, d.Spec.Template.Labels) }) {
		return b.escalate(evidence, "its backend is not a Deployment: repair it by hand"), nil
	}
	return b.abandoned(ctx, evidence+", and no workload is behind it")
}

// abandoned deletes a configuration only if it is an injector of pods that no pod asks for.
// Nothing can show that a validating webhook is unused: it protects whoever comes next.
func (b *backend) abandoned(ctx context.Context, evidence string) (*plan.Diagnosis, error) {
	users, err := b.users(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(users) > 0:
		return b.escalate(fmt.Sprintf("%s; %d pods use it, such as %s/%s", evidence, len(users), users[0].Namespace, users[0].Name), "reinstall the backend"), nil
	case b.configuration.GetKind() != "MutatingWebhookConfiguration" || len(b.hooks) != len(b.configuration.Fields.Webhooks) || !b.onlyPods():
		return b.escalate(evidence, "reinstall the backend, or delete the configuration if it is no longer wanted"), nil
	}
	obj := b.configuration.Unstructured
	gone := func(ctx context.Context) error {
		if err := b.kube.Get(ctx, client.ObjectKeyFromObject(obj), obj.DeepCopy()); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("the configuration is back")
	}
	return new(plan.Repair(format.WebhookBackendDown, obj.GetName(), evidence+"; no pod uses it", gone, plan.Step{
		Name: "delete configuration " + obj.GetName(), Reason: "an uninstall left it behind",
		Run: func(ctx context.Context) error { return client.IgnoreNotFound(b.kube.Delete(ctx, obj)) },
	})), nil
}
