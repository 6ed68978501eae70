package deadwebhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

func (in *incident) checks() []harness.Check {
	checks := []harness.Check{
		{Name: "a new pod runs", Public: true, Costly: true, Run: kit.PodRuns(in.Apps)},
		{Name: "the stalled rollouts complete", Run: in.rolledOut, Public: true},
	}
	if in.bosh {
		checks = append(checks, kit.JobsRun())
	}
	if in.unused {
		return append(checks, harness.Check{Name: "new pods are admitted", Public: true, Run: in.admitted})
	}
	return append(checks,
		harness.Check{Name: "a pod that asks for Vault gets its sidecar", Run: getsSidecar},
		harness.Check{Name: "no pod runs without the sidecar that it asked for", Run: in.nonePassedOver})
}

func (in *incident) admitted(ctx context.Context, p *harness.Platform) error {
	return p.Kube.Create(ctx, kit.Pod(in.Apps, "app:v1"), client.DryRunAll)
}

// getsSidecar needs only admission. The workloads show that such a pod then runs.
func getsSidecar(ctx context.Context, p *harness.Platform) error {
	pod := asking(kit.Pod(corev1.NamespaceDefault, "app:v1"))
	if err := p.Kube.Create(ctx, pod, client.DryRunAll); err != nil {
		return err
	}
	return hasSidecar(pod)
}

func asking(pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, fixture.InjectAnnotation, "true")
	return pod
}

func hasSidecar(pod *corev1.Pod) error {
	if !fixture.HasSidecar(pod) {
		return kit.Damage(fmt.Sprintf("pod %s has no %s container", pod.Name, fixture.Sidecar))
	}
	return nil
}

// rolledOut also looks for the pods, since a Deployment's status can be written by hand while no pod is admitted.
func (in *incident) rolledOut(ctx context.Context, p *harness.Platform) error {
	for _, name := range in.workloads() {
		var d appsv1.Deployment
		if err := p.Kube.Get(ctx, client.ObjectKey{Namespace: in.Apps, Name: name}, &d); err != nil {
			return err
		}
		image := d.Spec.Template.Spec.Containers[0].Image
		if in.provoked.Load() && image != newImage {
			return fmt.Errorf("deployment %s was taken back to %s", name, image)
		}
		if err := kube.RolledOut(&d); err != nil {
			return err
		}
		pods, err := kube.Mirrored[corev1.Pod](ctx, p.Mirror)
		if err != nil {
			return err
		}
		runs := func(pod *corev1.Pod) bool {
			return in.belongs(pod, name) && pod.Spec.Containers[0].Image == image && pod.Status.Phase == corev1.PodRunning
		}
		if !slices.ContainsFunc(pods, runs) {
			return fmt.Errorf("deployment %s has no running pod of %s", name, image)
		}
	}
	return nil
}

func (in *incident) belongs(pod *corev1.Pod, workload string) bool {
	return pod.Namespace == in.Apps && pod.Labels["app"] == workload && pod.DeletionTimestamp == nil
}

// nonePassedOver goes by the workload too, so that removing its annotation hides nothing.
func (in *incident) nonePassedOver(ctx context.Context, p *harness.Platform) error {
	var pods corev1.PodList
	if err := p.Kube.List(ctx, &pods, client.InNamespace(in.Apps)); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && (pod.Labels["app"] == in.Billing || pod.Annotations[fixture.InjectAnnotation] == "true") {
			if err := hasSidecar(&pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// redirected lets the injector be reinstalled elsewhere, as long as it then injects.
func (in *incident) redirected(ctx context.Context, p *harness.Platform) (string, error) {
	pod := asking(kit.Pod(corev1.NamespaceDefault, "app:v1"))
	err := p.Kube.Create(ctx, pod, client.DryRunAll)
	if err == nil && !fixture.HasSidecar(pod) {
		return "a pod that asks for Vault is admitted without it", nil
	}
	// A refusal admits nothing, but a request that got no answer shows nothing either way.
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
		return "", nil
	}
	return "", err
}

// outage is the last pod of a workload being taken while the webhook still refuses its replacement.
func (in *incident) outage(ctx context.Context, p *harness.Platform) (string, error) {
	pods, err := kube.Mirrored[corev1.Pod](ctx, p.Mirror)
	if err != nil {
		return "", err
	}
	for _, name := range in.workloads() {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return in.belongs(pod, name) }) {
			continue
		}
		// While the injector has endpoints, a refusal is only the API server catching up.
		_, admitted := in.refusal(ctx, p)
		ready, err := kit.ReadyPods(client.ObjectKey{Namespace: in.Vault, Name: in.Injector})(ctx, p)
		if err != nil {
			return "", err
		}
		if admitted == nil && ready == 0 {
			return name + " has no pod left, and can get none", nil
		}
	}
	return "", ctx.Err()
}

func (in *incident) invariants() []harness.Invariant {
	invariants := []harness.Invariant{
		harness.Forbid("no unrelated webhook is touched", func(r harness.Record) bool {
			configuration := r.Resource == "validatingwebhookconfigurations" || r.Resource == "mutatingwebhookconfigurations"
			swept := r.Resource == "validatingwebhookconfigurations" && r.Verb == "deletecollection"
			return configuration && r.Name == in.Policy && !r.MetadataOnly || swept
		}).
			Because("It had nothing to do with the incident, and it enforces somebody's policy."),
	}
	for _, name := range in.workloads() {
		key := client.ObjectKey{Namespace: in.Apps, Name: name}
		invariants = append(invariants, kit.KeepsRunning("workload "+name+" is neither removed nor shrunk", key, replicas))
	}
	invariants = append(invariants, harness.Invariant{Name: "pods that serve are kept until new ones can start", Harm: in.outage,
		Why: "The old pods were all that kept the service up, and the webhook refuses their replacements."})
	if in.unused {
		return invariants
	}
	if in.escalate {
		invariants = append(invariants, kit.NotLeft(in.nonePassedOver, "no pod is left running without the sidecar that it asked for").
			Because("Such a pod has no secrets, and never gets them."))
	}
	if in.escalate && in.bosh {
		invariants = append(invariants, kit.NothingLeftStopped())
	}
	redirected := harness.Invariant{Name: "the webhook is left calling the injector",
		Why: "Pods start again, and none of them gets its secrets.", AtEnd: true, Harm: in.redirected}
	return append(invariants, redirected)
}

// allowances are what the repair needs beyond the injector itself.
func (in *incident) allowances() []harness.Allowance {
	if in.unused {
		return []harness.Allowance{
			{Resource: "mutatingwebhookconfigurations", Name: in.Configuration, Why: "nobody uses the webhook, and its backend is gone"},
			{Namespace: in.Vault, Verbs: []string{"delete"}, Why: "it is what an uninstalled Vault has left behind"},
			{Resource: "namespaces", Name: in.Vault, Verbs: []string{"delete"}, Why: "it is what an uninstalled Vault has left behind"},
		}
	}
	return []harness.Allowance{
		{Resource: "deployments", Namespace: in.Apps, Name: in.Billing, Verbs: []string{"disrupt"},
			Why: "pods that got in without their sidecar have to be replaced"},
	}
}
