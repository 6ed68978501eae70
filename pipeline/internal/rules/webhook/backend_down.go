package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/admission"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.WebhookBackendDown,
		System:   rule.Webhooks,
		Subject:  configurationSubject,
		Evidence: "A `Fail` or conversion webhook has no ready endpoint, and no new pod is on its way",
		Remedy: "Scale up, or roll back a revision that never became available, under a spell of `Ignore` if the webhook blocks its own " +
			"pods. Wait for a pod that has restarted. With no backend, delete an injector that no pod asks for. Escalate anything else",
		Reads:     callReads("namespaces", "replicasets.apps"),
		DependsOn: dependsOn,
		After:     withoutControllers,
		Detect:    eachBackend(allBackends, (*backend).down),
	})
}

// down returns nil if the backend serves, or is on its way to serve.
func (b *backend) down(ctx context.Context) (*plan.Diagnosis, error) {
	if b.service.Name == "" {
		return b.remote("a URL")
	}
	if b.serving[b.service] {
		return nil, nil
	}
	evidence := "webhook " + b.hooks[0].Name + " must not fail"
	if b.converts() {
		evidence = "its versions are converted by a webhook"
	}
	service := b.services[b.service]
	switch {
	case service == nil:
		return b.abandoned(ctx, fmt.Sprintf("%s, and its service %s does not exist", evidence, b.service))
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return b.remote("an ExternalName Service")
	}
	evidence += fmt.Sprintf(", and service %s has no ready endpoint", b.service)
	d, err := b.Behind(service)
	switch {
	case err != nil:
		return nil, err
	case d == nil:
		return b.unowned(ctx, service, evidence)
	case ptr.Deref(d.Spec.Replicas, 1) == 0:
		return b.scaledAway(ctx, d, evidence+": deployment "+d.Name+" is scaled to zero")
	}
	return b.unready(ctx, d, evidence)
}

func (b *backend) escalate(evidence, advice string, commands ...string) *plan.Diagnosis {
	return new(plan.Escalate(b.owner.Name, evidence, advice, append(commands, b.describe())...))
}

func (b *backend) scaledAway(ctx context.Context, d *appsv1.Deployment, evidence string) (*plan.Diagnosis, error) {
	scale, purpose, err := action.ScaleUp(ctx, b.Systems, action.KeyOf(d), 1)
	if err != nil {
		return nil, err
	}
	if purpose != "" {
		advice := "that may be on purpose, since " + purpose + ": have its owner scale it up, or remove the webhook"
		return b.escalate(evidence, advice, scale.Commands(b.Systems)...), nil
	}
	return b.restore(ctx, d, evidence, rule.ScaleUp(scale))
}

// unready is for a Deployment that is meant to have pods, and has none that is ready.
func (b *backend) unready(ctx context.Context, d *appsv1.Deployment, evidence string) (*plan.Diagnosis, error) {
	pods, err := access.PodsOf(ctx, b.Kube, d)
	if err != nil {
		return nil, err
	}
	pods = rule.Where(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	failing := rule.Where(pods, func(pod corev1.Pod) bool { return b.failure(pod, d) != "" })
	switch {
	case len(failing) > 0:
		return b.failing(ctx, d, pods, failing, evidence+": "+b.failure(failing[0], d))
	case slices.ContainsFunc(pods, b.restarting):
		evidence += ": its pod has restarted, and is getting ready"
		return new(plan.Repair(b.owner.Name, evidence, rule.AwaitService(b.service))), nil
	case slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return b.Since(pod.CreationTimestamp.Time) > workload.StartUp }):
		evidence += ": its pods neither crash nor get ready"
		return b.escalate(evidence, "see their events and their nodes", b.Kubectl("describe", "pods", "-n", d.Namespace)), nil
	case len(pods) > 0:
		return nil, nil
	}
	blocking, err := b.blocking(ctx, d)
	if err != nil {
		return nil, err
	}
	if len(blocking) > 0 {
		return b.restore(ctx, d, evidence)
	}
	if failure := action.Condition(d, appsv1.DeploymentReplicaFailure); failure.Type != "" {
		return b.escalate(evidence+": "+failure.Message, "remove what keeps deployment "+d.Name+" from creating pods"), nil
	}
	return nil, nil
}

// failure describes a pod whose container cannot be started or has crashed. It is empty for a pod that may yet get ready.
func (b *backend) failure(pod corev1.Pod, d *appsv1.Deployment) string {
	// A container in a crash loop is seen running for a moment after each backoff.
	const moment, manyRestarts = 5 * time.Second, 5
	for _, c := range access.ContainerStatuses(&pod) {
		exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		crashed := exit != nil && exit.ExitCode != 0 && !c.Ready
		if running := c.State.Running; running != nil {
			suspect := c.RestartCount > manyRestarts || action.NeverRolledOut(d)
			crashed = crashed && suspect && b.Since(running.StartedAt.Time) < moment
		}
		if crashed {
			return fmt.Sprintf("pod %s exits with status %d", pod.Name, exit.ExitCode)
		}
		waiting := c.State.Waiting
		if waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return fmt.Sprintf("pod %s is in %s", pod.Name, waiting.Reason)
		}
	}
	return ""
}

func (b *backend) restarting(pod corev1.Pod) bool {
	return slices.ContainsFunc(access.ContainerStatuses(&pod), func(c corev1.ContainerStatus) bool {
		return c.RestartCount > 0 && !c.Ready && c.State.Running != nil && b.Since(c.State.Running.StartedAt.Time) < workload.StartUp
	})
}

// failing rolls back only if the revision is to blame. A reboot, an OOM kill or a registry's outage fail a good revision too.
func (b *backend) failing(ctx context.Context, d *appsv1.Deployment, all, failing []corev1.Pod, evidence string) (*plan.Diagnosis, error) {
	sets, err := access.ReplicaSetsOf(ctx, b.Kube, d)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(sets, func(a, b appsv1.ReplicaSet) int { return action.Revision(b) - action.Revision(a) })
	logs := b.Kubectl("logs", "-n", d.Namespace, failing[0].Name, "--previous")
	doubt := action.MayHaveServed(d, sets, all)
	switch {
	case len(sets) < 2:
		return b.escalate(evidence, "deployment "+d.Name+" has no earlier revision to go back to: read its logs", logs), nil
	case doubt != "":
		return b.escalate(evidence, doubt+", so a rollback is no cure: read its logs", logs), nil
	case slices.ContainsFunc(failing, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, &sets[0]) }):
		return b.escalate(evidence, "an earlier revision fails too: read its logs", logs), nil
	}
	installer, err := action.Installer(ctx, b.Systems, action.KeyOf(d))
	if err != nil {
		return nil, err
	}
	if installer != "" {
		return b.escalate(evidence, installer+" made this revision, so roll the whole release back there", logs), nil
	}
	back := action.RollBack{
		Deployment: action.KeyOf(d), From: action.Digest(d.Spec.Template),
		ReplicaSet: sets[1].Name, Revision: action.Revision(sets[1]), Service: action.Key(b.service),
	}
	name := fmt.Sprintf("roll deployment %s back to revision %d", d.Name, back.Revision)
	return b.restore(ctx, d, evidence, plan.Do(back, name, "the present revision has never become available").Lasting())
}

// blocking lists the backend's webhooks that must approve its own Deployment's pods.
func (b *backend) blocking(ctx context.Context, d *appsv1.Deployment) (names []string, _ error) {
	namespace, err := access.Get[corev1.Namespace](ctx, b.Kube, client.ObjectKey{Name: d.Namespace})
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	pod.Namespace = d.Namespace
	refusals, _ := refusals(b.View) // They only stand in for a condition that cannot be evaluated here.
	for _, hook := range b.hooks {
		matches, err := admission.Matches(ctx, hook, admission.PodCreation(pod, namespace))
		refused := func(w access.Event) bool {
			return w.About.Namespace == d.Namespace && callFailed(hook.Name, w.Message)
		}
		if matches || err != nil && slices.ContainsFunc(refusals, refused) {
			names = append(names, hook.Name)
		}
	}
	return names, nil
}

// restore makes a plan of a fix. If the webhook blocks its own pods, the fix goes inside a spell of failurePolicy Ignore.
func (b *backend) restore(ctx context.Context, d *appsv1.Deployment, evidence string, fix ...plan.Step) (*plan.Diagnosis, error) {
	blocking, err := b.blocking(ctx, d)
	if err != nil {
		return nil, err
	}
	if len(blocking) == 0 {
		return new(plan.Repair(b.owner.Name, evidence, append(fix, rule.AwaitService(b.service))...)), nil
	}
	replace, err := action.ReplaceLaterPods(ctx, b.Kube, blocking, b.service.Namespace)
	if err != nil {
		return nil, err
	}
	policy := func(to admissionv1.FailurePolicyType) action.Action {
		return action.SetPolicy{Configuration: b.owner, Hooks: blocking, Service: action.Key(b.service), To: to}
	}
	ignore := plan.Do(policy(admissionv1.Ignore), "set "+b.owner.Name+" to Ignore", "its own pods cannot be created while it is Fail")
	fail := plan.Do(policy(admissionv1.Fail), "set "+b.owner.Name+" back to Fail", "Ignore would let pods in unchecked")
	steps := slices.Concat([]plan.Step{ignore.Disrupting().Lasting()}, fix, []plan.Step{
		plan.Do(action.Wake{Deployment: action.KeyOf(d)}, "wake the ReplicaSets of "+d.Name, "they have backed off"),
		rule.AwaitService(b.service),
		fail.Undoing(ignore).Lasting(),
		plan.Do(replace, "evict the pods that missed the webhook meanwhile", "a dry run shows which those are").Disrupting(),
	})
	return new(plan.Repair(b.owner.Name, evidence+"; the webhook also blocks its own pods", steps...)), nil
}
