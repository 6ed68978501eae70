package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// startUp is how long a backend's pod may take before it counts as stuck.
const startUp = 5 * time.Minute

// diagnoseDead returns nil if the backend serves and is trusted, or is on its way to serve.
func (b *backend) diagnoseDead(ctx context.Context) (*plan.Diagnosis, error) {
	if b.service.Name == "" {
		return b.diagnoseRemote("a URL")
	}
	services, servicesErr := b.Services()
	serving, servingErr := b.Serving()
	if err := cmp.Or(servicesErr, servingErr); err != nil {
		return nil, err
	} else if serving[b.service] {
		return b.diagnoseTrust(ctx)
	}
	evidence, service := "webhook "+b.hooks[0].Name+" must not fail", services[b.service]
	if b.converts() {
		evidence = "its versions are converted by a webhook"
	}
	if service == nil {
		return b.abandoned(fmt.Sprintf("%s, and its service %s does not exist", evidence, b.service))
	} else if service.Spec.Type == corev1.ServiceTypeExternalName {
		return b.diagnoseRemote("an ExternalName Service")
	}
	evidence += fmt.Sprintf(", and service %s has no ready endpoint", b.service)
	d, err := b.Behind(service)
	if err != nil {
		return nil, err
	} else if d == nil {
		return b.unowned(ctx, service, evidence)
	}
	return b.diagnoseDeployment(ctx, d, evidence)
}

func (b *backend) diagnoseDeployment(ctx context.Context, d *appsv1.Deployment, evidence string) (*plan.Diagnosis, error) {
	pods, err := access.PodsOf(ctx, b.kube, d)
	if err != nil {
		return nil, err
	}
	var fix []plan.Step
	switch trouble := podTrouble(pods); {
	case *d.Spec.Replicas == 0:
		evidence += fmt.Sprintf(": deployment %s is scaled to zero", d.Name)
		fix = append(fix, plan.Do(action.Scale{Deployment: action.KeyOf(d), To: 1}, "scale deployment "+d.Name+" to 1", "the webhook needs a backend").Lasting())
	case trouble != "":
		evidence += ": " + trouble
		sets, err := access.ReplicaSetsOf(ctx, b.kube, d)
		if slices.SortFunc(sets, func(a, b appsv1.ReplicaSet) int { return revision(b) - revision(a) }); len(sets) < 2 {
			return b.escalate(evidence, "deployment "+d.Name+" has no earlier revision to go back to: read its logs", b.Kubectl("logs", "-n", d.Namespace, "deployment/"+d.Name)), err
		}
		back := action.RollBack{Deployment: action.KeyOf(d), From: action.Digest(d.Spec.Template), ReplicaSet: sets[1].Name, Revision: revision(sets[1]), Service: action.Key(b.service)}
		if !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
			return metav1.IsControlledBy(&p, &sets[0]) && podTrouble([]corev1.Pod{p}) != ""
		}) {
			return b.escalate(evidence, "its latest revision is not the one that fails: read its logs"), nil
		}
		fix = append(fix, plan.Do(back, fmt.Sprintf("roll deployment %s back to revision %d", d.Name, back.Revision), "the present revision does not start").Lasting())
	case slices.ContainsFunc(pods, func(p corev1.Pod) bool {
		return p.DeletionTimestamp == nil && time.Since(p.CreationTimestamp.Time) > startUp
	}):
		return b.escalate(evidence+": its pods neither crash nor get ready", "see their events and their nodes", b.Kubectl("describe", "pods", "-n", d.Namespace)), nil
	case slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp == nil }):
		return nil, nil
	}
	await := plan.Do(action.AwaitService{Service: action.Key(b.service)}, "wait for service "+b.service.Name, "a ready endpoint is the proof").Lasting()
	switch deadlocked, err := b.intercepts(ctx, d); {
	case err != nil:
		return nil, err
	case deadlocked:
		fix, err = b.whileIgnored(ctx, append(fix, plan.Do(action.Wake{Deployment: action.KeyOf(d)}, "wake the ReplicaSets of "+d.Name, "they have backed off"), await))
		return new(plan.Repair(format.WebhookBackendDown, b.owner.Name, evidence+"; the webhook also blocks its own pods", fix...)), err
	case len(fix) > 0:
		return new(plan.Repair(format.WebhookBackendDown, b.owner.Name, evidence, append(fix, await)...)), nil
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure {
			return b.escalate(evidence+": "+c.Message, "remove what keeps deployment "+d.Name+" from creating pods"), nil
		}
	}
	return nil, nil
}

func revision(set appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"])
	return n
}

// whileIgnored wraps a fix in a spell of failurePolicy Ignore, and cleans up after it.
func (b *backend) whileIgnored(ctx context.Context, fix []plan.Step) ([]plan.Step, error) {
	replace, err := action.ReplaceLaterPods(ctx, b.kube, b.names(), b.service.Namespace)
	policy := func(to admissionv1.FailurePolicyType) action.Action {
		return action.SetPolicy{Configuration: b.owner, Hooks: b.names(), Service: action.Key(b.service), To: to}
	}
	ignore := plan.Do(policy(admissionv1.Ignore), "set "+b.owner.Name+" to Ignore", "its own pods cannot be created while it is Fail").Lasting()
	return slices.Concat([]plan.Step{ignore}, fix, []plan.Step{
		plan.Do(policy(admissionv1.Fail), "set "+b.owner.Name+" back to Fail", "Ignore would let pods in unchecked").Undoing(ignore).Lasting(),
		plan.Do(replace, "replace the pods that were admitted meanwhile", "they asked for the webhook and may have missed it"),
	}), err
}

func (b *backend) escalate(evidence, advice string, commands ...string) *plan.Diagnosis {
	commands = append(commands, b.Kubectl("describe", strings.ToLower(b.owner.Kind), b.owner.Name))
	return new(plan.Escalate(format.WebhookBackendDown, b.owner.Name, evidence, advice, commands...))
}

// podTrouble describes a pod that crashes, or whose container cannot be started.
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

	}
	return ""
}

func has[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

// intercepts reports whether one of the webhooks must approve the Deployment's pods.
func (b *backend) intercepts(ctx context.Context, d *appsv1.Deployment) (bool, error) {
	hooks := slices.DeleteFunc(slices.Clone(b.hooks), func(hook admissionv1.ValidatingWebhook) bool {
		return !selects(hook.ObjectSelector, d.Spec.Template.Labels) || !slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool {
			return has(r.Operations, admissionv1.Create) && has(r.APIGroups, "") && (has(r.Resources, "pods") || slices.Contains(r.Resources, "*/*"))
		})
	})
	if len(hooks) == 0 {
		return false, nil
	}
	var namespace corev1.Namespace
	err := b.kube.Get(ctx, client.ObjectKey{Name: d.Namespace}, &namespace)
	return slices.ContainsFunc(hooks, func(hook admissionv1.ValidatingWebhook) bool {
		return selects(hook.NamespaceSelector, namespace.Labels)
	}), err
}
