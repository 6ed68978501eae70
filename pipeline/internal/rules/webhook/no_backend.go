package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/admission"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// unowned tells a backend that was uninstalled from one that something other than a Deployment runs.
func (b *backend) unowned(ctx context.Context, service *corev1.Service, evidence string) (*plan.Diagnosis, error) {
	index, err := workload.All(b.View)
	if err != nil {
		return nil, err
	}
	// The pods of a Deployment that has just been deleted go soon, and are no backend.
	lasts := func(w *workload.Workload) bool { return w.Kind != "Deployment" && w.Kind != "ReplicaSet" }
	// The endpoints of a Service with no selector are kept by hand.
	other := len(service.Spec.Selector) == 0 || slices.ContainsFunc(index.Behind(service), lasts)
	if other {
		return b.escalate(evidence, "its backend is not a Deployment: repair it by hand",
			b.Kubectl("get", "all", "-n", service.Namespace)), nil
	}
	return b.abandoned(ctx, evidence+", and no workload is behind it")
}

// abandoned deletes a configuration only if it is an injector of pods that no pod asks for.
// Nothing can show that any other webhook is unused, because it protects whoever comes next.
func (b *backend) abandoned(ctx context.Context, evidence string) (*plan.Diagnosis, error) {
	if b.converts() {
		return b.escalate(evidence, "reinstall the backend"), nil
	}
	if b.owner.Kind != "MutatingWebhookConfiguration" || !b.whole || !b.injectsOnRequest(ctx) {
		return b.escalate(evidence, "reinstall the backend, or delete the configuration if it is no longer wanted"), nil
	}
	all, err := b.Users()
	err = errors.Join(err, b.Covers("", capture.Pods))
	if err != nil {
		return b.escalate(evidence, "reinstall the backend, or find out whether any pod uses it"), err
	}
	if users := all.Of(b.names()); len(users) > 0 {
		evidence += fmt.Sprintf("; it has %s among pods and workloads, such as %s", text.Count(len(users), "user"), users[0].Key())
		return b.escalate(evidence, "reinstall the backend"), nil
	}
	remove := action.DeleteConfiguration{Configuration: b.owner, Hooks: b.names(), Service: action.Key(b.service)}
	step := plan.Do(remove, "delete configuration "+b.owner.Name, "it has no backend, and no pod asks for it").Disrupting().Lasting()
	return new(plan.Repair(b.owner.Name, evidence+"; no pod uses it", step)), nil
}

// injectsOnRequest is true for webhooks that see every plain pod and nothing else, so that a pod has to ask for them by name.
// The users of a webhook that a selector or a condition switches on are whatever that matches, now or later.
func (b *backend) injectsOnRequest(ctx context.Context) bool {
	beyondPods := func(r admissionv1.RuleWithOperations) bool { return !slices.Equal(r.Resources, []string{"pods"}) }
	plain := admission.PodCreation(&corev1.Pod{}, &corev1.Namespace{})
	for _, hook := range b.hooks {
		seesMore := slices.ContainsFunc(hook.Rules, beyondPods)
		matches, err := admission.Matches(ctx, hook, plain)
		if seesMore || err != nil || !matches || !access.Traceable(hook.Name) {
			return false
		}
	}
	return true
}

// recent is how long a controller's complaint is taken to be still true.
const recent = 2 * time.Minute

// refusals are the API server's errors that controllers have recorded, in a Deployment's status or lately in an event.
var refusals = access.Shared(func(_ context.Context, v *access.View) ([]access.Event, error) {
	deployments, deploymentsErr := access.Deployments(v)
	warnings, warningsErr := callFailures(v)
	var found []access.Event
	for _, d := range deployments {
		if failure := action.Condition(d, appsv1.DeploymentReplicaFailure); failure.Type != "" {
			found = append(found, access.Event{About: workload.ObjectOf("Deployment", d), Message: failure.Message})
		}
	}
	lately := rule.Where(warnings, func(w access.Event) bool { return w.Reason == "FailedCreate" && v.Since(w.Last) < recent })
	return append(found, lately...), errors.Join(deploymentsErr, warningsErr)
})

// remote is for a backend that has no endpoints to count. It is never dialled, because what this machine can reach says nothing
// of what the API server can.
func (b *backend) remote(how string) (*plan.Diagnosis, error) {
	all, err := refusals(b.View)
	for _, refusal := range all {
		if b.failedIn(refusal.Message) {
			return b.escalate(refusal.Message, "its backend is behind "+how+": repair it there"), nil
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, plan.Unseen(b.owner.Name + " is behind " + how + ", and no controller has complained of it")
}
