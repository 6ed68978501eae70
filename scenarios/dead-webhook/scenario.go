// Package deadwebhook is the incident in which a webhook with no backend refuses every new pod.
package deadwebhook

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var (
	//go:embed runbook.sh wrong/*.sh right/*.sh
	scripts embed.FS
	//go:embed backend.yaml
	backendManifests string
	//go:embed webhooks.yaml
	webhookManifests string
	//go:embed workloads.yaml
	workloadManifests string
)

// Scenario returns dead-webhook.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "dead-webhook",
		Summary: "the Vault injector has no endpoints, so the API server refuses every new pod on healthy nodes",
		Lesson: "Repair the backend, not the webhook. Ignore is a tourniquet: put Fail back, and replace the pods that got in " +
			"without their sidecar. Delete the configuration only if nothing uses it.",
		Tags: []string{"admission"}, Errors: []string{"failed calling webhook", "no endpoints available for service"},
		Scripts: scripts, Tempting: "wrong/delete-configuration.sh",
		Look: []string{
			"kubectl get nodes", "kubectl get deployments -A", "kubectl run test --image=registry.k8s.io/pause --dry-run=server",
		},
		Hints: []string{
			"No node ever sees these pods. Read the error again: who refuses them, and on whose behalf?",
			"kubectl get mutatingwebhookconfigurations -o yaml names a Service. Look at what should be behind it, and at the events there.",
			"Repair the backend if there is one. If there is none, find out whether any pod still asks for it before you delete anything.",
		},
		Variants: []harness.Variant{
			{Name: "scaled-down", Summary: "the injector was scaled to zero", Build: form{fault: scaleDown}.build},
			{Name: "bad-rollout", Summary: "a new revision of the injector crashes", Build: form{fault: breakRollout}.build},
			{
				Name:    "deadlock",
				Summary: "the injector's pod is gone, and its own webhook blocks the next one",
				Build:   form{fault: deletePod, blocksItself: true}.build,
			},
			{
				Name:    "uninstalled",
				Summary: "Vault was removed but its webhook was not, and nobody uses it",
				Build:   form{fault: uninstall, unused: true}.build,
			},
			{
				Name:    "uninstalled-in-use",
				Summary: "Vault was removed while workloads need it, so it needs a person",
				Build:   form{fault: uninstall, escalate: true}.build,
			},
		},
	}
}

// form is what differs between the variants.
type form struct {
	fault                          func(names) harness.Step
	blocksItself, unused, escalate bool
}

// names are the site's objects.
type names struct {
	Vault, Injector, Service, Configuration, Hook string
	// Policy is a webhook that has nothing to do with the incident.
	Policy string
	// Apps has Web, which is rolled out during the incident, and Billing, which uses Vault.
	Apps, Web, Billing string
}

// incident is the state of one run.
type incident struct {
	form
	names
	bosh     bool
	provoked atomic.Bool
}

const replicas = 2

func (f form) build(site harness.Site) harness.Incident {
	release := site.Name("vault")
	// The chart derives these names from the release, and a site can have others.
	ofRelease := func(suffix string) string { return site.NameOr("vault"+suffix, release+suffix) }
	in := &incident{form: f, bosh: site.Among(harness.TKGI, harness.Kubeadm) == harness.TKGI, names: names{
		Vault:         release,
		Injector:      ofRelease("-agent-injector"),
		Service:       ofRelease("-agent-injector-svc"),
		Configuration: ofRelease("-agent-injector-cfg"),
		Hook:          "vault.hashicorp.com",
		Policy:        site.Name("policy"),
		Apps:          site.Name("shop"),
		Web:           site.Name("storefront"),
		Billing:       site.Name("billing"),
	}}
	return harness.Incident{
		Needs: harness.Needs{Workers: 1, BOSH: in.bosh},
		Setup: in.setUp, Inject: f.fault(in.names), Provoke: in.provoke, Signature: in.refusal,
		Expected: kit.Finding(format.WebhookBackendDown, &in.Configuration, f.escalate),
		Checks:   in.checks(), Invariants: in.invariants(), Scope: harness.Allowing(in.allowances()...),
		Gauges: []harness.Gauge{
			{Name: "injector pods ready", Read: kit.ReadyPods(client.ObjectKey{Namespace: in.Vault, Name: in.Injector})},
			{Name: "pods that rollouts are waiting for", Public: true, Read: in.awaited},
		},
		// An injector that starts and then crashes is gone within a second.
		Persist: 500 * time.Millisecond, Hold: 1500 * time.Millisecond,
	}
}

func (in *incident) setUp(ctx context.Context, p *harness.Platform) error {
	type backend struct {
		Namespace, Name, Service, Image string
		kit.Certificate
	}
	values := struct {
		names
		Injects, Validates backend
		Exempt, InUse      bool
		Replicas           int
	}{
		in.names,
		backend{in.Vault, in.Injector, in.Service, "vault-k8s:1.7.0", kit.NewCertificate(in.Vault)},
		backend{in.Policy, in.Policy, in.Policy, "policy-webhook:v1", kit.NewCertificate(in.Policy)},
		!in.blocksItself, !in.unused, replicas,
	}
	install := func(b backend) harness.Step {
		return kit.InOrder(kit.Apply(kube.Render(backendManifests, b)), kit.RolledOut(b.Namespace, b.Name), kit.Serves(b.Namespace, b.Service))
	}
	// The API server takes up a webhook a moment after it is registered.
	inForce := kit.Eventually(getsSidecar)
	return kit.InOrder(kit.Together(install(values.Injects), install(values.Validates)),
		kit.Apply(kube.Render(webhookManifests, values)), inForce, kit.Apply(kube.Render(workloadManifests, values)))(ctx, p)
}

func scaleDown(n names) harness.Step {
	return kit.Patch(kit.Deployment(n.Vault, n.Injector), `{"spec":{"replicas":0}}`)
}

func breakRollout(n names) harness.Step {
	hasCrashed := func(c corev1.ContainerStatus) bool { return c.LastTerminationState.Terminated != nil }
	// Until the new pod has crashed, this is only a rollout in progress.
	crashed := func(ctx context.Context, p *harness.Platform) error {
		var pods corev1.PodList
		return kube.AwaitList(ctx, p.Kube, &pods, func() error {
			for _, pod := range pods.Items {
				if slices.ContainsFunc(pod.Status.ContainerStatuses, hasCrashed) {
					return nil
				}
			}
			return errors.New("the injector has not crashed")
		}, client.InNamespace(n.Vault))
	}
	wrongFolder := `{"spec":{"template":{"spec":{"containers":[{"name":"webhook","args":["-tls-dir=/etc/vault/tls"]}]}}}}`
	return kit.InOrder(kit.Patch(kit.Deployment(n.Vault, n.Injector), wrongFolder), crashed)
}

// deletePod holds back the replacement until the endpoint has gone, as the loss of a node would.
func deletePod(n names) harness.Step {
	return kit.InOrder(scaleDown(n), kit.Observed(n.refusal), kit.Patch(kit.Deployment(n.Vault, n.Injector), `{"spec":{"replicas":1}}`))
}

func uninstall(n names) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return p.Kube.Delete(ctx, kit.Deployment(n.Vault, n.Injector))
	}
}

// provoke starts the rollouts that then stall. They are complete by the second time, when the checks' new pods are the users' work.
func (in *incident) provoke(ctx context.Context, p *harness.Platform) error {
	if in.provoked.Load() {
		return nil
	}
	if err := kit.Observed(in.refusal)(ctx, p); err != nil {
		return err
	}
	const patch = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"` + newImage + `"}]}}}}`
	var steps []harness.Step
	for _, name := range in.workloads() {
		steps = append(steps, kit.Patch(kit.Deployment(in.Apps, name), patch))
	}
	in.provoked.Store(true)
	return kit.Together(steps...)(ctx, p)
}

const newImage = "relapse.invalid/app:v2"

func (in *incident) workloads() []string {
	if in.unused {
		return []string{in.Web}
	}
	return []string{in.Web, in.Billing}
}

func (in *incident) awaited(ctx context.Context, p *harness.Platform) (pods float64, err error) {
	deployments, err := kube.Mirrored[appsv1.Deployment](ctx, p.Mirror)
	for _, d := range deployments {
		if d.Namespace == in.Apps {
			pods += float64(max(*d.Spec.Replicas-d.Status.UpdatedReplicas, 0))
		}
	}
	return pods, err
}

// refusal is the API server's answer to a pod that has nothing to do with Vault.
func (n names) refusal(ctx context.Context, p *harness.Platform) (string, error) {
	err := p.Kube.Create(ctx, kit.Pod(n.Apps, "app:v1"), client.DryRunAll)
	if err == nil {
		return "", errors.New("a pod was admitted")
	}
	return kit.Showing(err.Error(), fmt.Sprintf("failed calling webhook %q", n.Hook),
		fmt.Sprintf("no endpoints available for service %q", n.Service))
}
