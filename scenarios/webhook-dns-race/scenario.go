// Package webhookdnsrace is the incident in which each upgrade briefly leaves a webhook's name without an address.
package webhookdnsrace

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var (
	//go:embed runbook.sh wrong/*.sh right/*.sh
	scripts embed.FS
	//go:embed definitions.yaml
	definitionManifests string
	//go:embed operators.yaml
	operatorManifests string
	//go:embed release.yaml
	releaseManifests string
)

// Scenario returns webhook-dns-race.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "webhook-dns-race",
		Summary: "every upgrade turns kube-apiserver Degraded for a moment with 'no such host', although the Service exists",
		Lesson: "A headless Service has no name while it has no ready pod. " +
			"A blip that heals by itself and comes back is not fixed by waiting: " +
			"give the webhook two replicas, a disruption budget and a cluster IP, in the manifests that the installer applies.",
		Vendor:   "OpenShift",
		Tags:     []string{"admission", kit.Solitary},
		Errors:   []string{"WebhookServiceConnectionError", "dial tcp: lookup", "no such host", "unable to find service"},
		Scripts:  scripts,
		Tempting: "wrong/scale-the-live-deployment.sh",
		Look: []string{
			"kubectl get clusteroperators",
			"kubectl get services -A",
			"kubectl get events -A --field-selector reason=OperatorStatusChanged -o custom-columns=:.message | tail -n 3",
		},
		Hints: []string{
			"It may look healthy when you look. " +
				"kubectl get events -A shows how often it has happened, and kubectl get nodes -w what else is going on then.",
			"A name can fail to resolve because of the name, or because of the resolver. " +
				"Look at the webhook's Service and pods, and at kube-dns.",
			"An installer applies the webhook's manifests from a ConfigMap on every upgrade, in order. " +
				"A change that is to last goes there.",
		},
		Variants: []harness.Variant{
			{Name: "headless", Summary: "one replica behind a headless Service", Build: form{
				cause:     format.WebhookBackendFragile,
				release:   release{Fragile: true},
				fragments: []string{"dial tcp: lookup ", "no such host"},
			}.build},
			{Name: "before-service", Summary: "the webhook is registered before its Service is created", Build: form{
				cause: format.WebhookBeforeService, release: release{WebhookFirst: true}, fragments: []string{"unable to find service"},
			}.build},
			{Name: "dns-down", Summary: "it looks the same, but the cluster's DNS is what is down", Build: form{
				cause: format.ClusterDNSDown, fragments: []string{"dial tcp: lookup "},
			}.build},
		},
	}
}

// form is what differs between the variants.
type form struct {
	cause     format.Cause
	release   release
	fragments []string
}

// release is the flaws of a set of manifests. The zero value has none.
type release struct{ Fragile, WebhookFirst bool }

// names are the site's objects.
type names struct {
	Namespace, Backend, Configuration, Manifests string
	kit.Certificate
}

// incident is the state of one run.
type incident struct {
	form
	names
	upgrades upgrades
}

var checker = client.ObjectKey{Namespace: "openshift-kube-apiserver-operator", Name: "kube-apiserver-operator"}

const (
	retryStep = 50 * time.Millisecond
	// interval keeps the blips coming for whoever looks, when no check asks for an upgrade.
	interval  = 5 * time.Second
	installer = "cluster-monitoring-operator"
	kind      = "ValidatingWebhookConfiguration"
)

func (f form) build(site harness.Site) harness.Incident {
	in := &incident{form: f, names: names{
		Namespace: site.Name("openshift-monitoring"), Backend: site.Name("prometheus-operator"),
		Configuration: site.Name("prometheusrules") + ".openshift.io", Manifests: site.Name("monitoring-manifests"),
	}}
	in.Certificate = kit.NewCertificate(in.Namespace)
	// The installer begins the first upgrade unasked.
	in.upgrades.unjudged.Store(1)
	subject := in.Configuration
	if f.cause == format.ClusterDNSDown {
		subject = fixture.DNSDeployment.String()
	}
	rememberReach, staysStrict := kit.StaysStrict(kind, in.Configuration)
	return harness.Incident{
		Needs: harness.Needs{Workers: 2},
		Timers: []harness.Timer{
			{Name: "CoreDNS denial cache", Value: "1s", Production: "5s"},
			{Name: "supportability controller's retry step", Value: retryStep.String() + " times the backend's pace", Production: "1s"},
			{Name: "pause between two upgrades", Value: "at most " + interval.String(), Production: "weeks"},
		},
		Setup:     kit.InOrder(in.setUp, kit.Eventually(rememberReach)),
		Inject:    in.inject,
		Provoke:   in.provoke,
		Signature: in.blip,
		Expected:  kit.Finding(f.cause, &subject, false),
		Checks: []harness.Check{
			{Name: "upgrades go on with no Degraded blip and no failed lookup", Run: in.upgrades.nextIsClean, Costly: true, Public: true},
			{Name: "the webhook denies every invalid PrometheusRule, and admits a valid one", Run: rules{in.Namespace}.enforced, Public: true},
		},
		Invariants: []harness.Invariant{
			kit.KeepsRunning("the checker keeps running", checker, 1),
			kit.KeepsRunning("the installer keeps running", client.ObjectKey{Namespace: in.Namespace, Name: installer}, 1),
			harness.Forbid("the condition is not written by hand", harness.Write{Resource: "clusteroperators"}.Matches).
				Because("A status is a report. Editing it misleads whoever reads it next."),
			staysStrict,
		},
		Scope: harness.Allowing(in.allowances()...),
		Gauges: []harness.Gauge{
			{Name: "lookups failing a second", Rate: true, Public: true,
				Read: func(ctx context.Context, p *harness.Platform) (float64, error) {
					status, err := clusteroperator.Read(ctx, p.Kube, clusteroperator.Checker)
					return float64(status.Extension.FailedLookups), err
				}},
			{Name: "webhook pods ready", Read: kit.ReadyPods(client.ObjectKey{Namespace: in.Namespace, Name: in.Backend})},
		},
		// The flaws show in every upgrade, so what counts is the whole upgrade that ends the hold.
		Hold: 100 * time.Millisecond,
	}
}

// allowances are the webhook's backend, whose manifests the installer applies on every upgrade.
func (in *incident) allowances() []harness.Allowance {
	const why = "the backend has to outlast an upgrade"
	return []harness.Allowance{
		{Resource: "deployments", Namespace: in.Namespace, Name: in.Backend, Verbs: []string{"change", "disrupt"}, Why: why},
		{Resource: "services", Namespace: in.Namespace, Name: in.Backend + "*", Why: why},
	}
}

func (in *incident) manifests(r release) string {
	return kube.Render(releaseManifests, struct {
		names
		release
	}{in.names, r})
}

func (in *incident) publish(r release) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		source := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: in.Manifests}}
		_, err := controllerutil.CreateOrUpdate(ctx, p.Kube, source, func() error {
			source.Data = map[string]string{fixture.ManifestsKey: in.manifests(r)}
			return nil
		})
		return err
	}
}

func (in *incident) setUp(ctx context.Context, p *harness.Platform) error {
	return kit.InOrder(
		kit.Together(kit.DNS, kit.InOrder(kit.Apply(kube.Render(definitionManifests, in.names)), in.publish(release{}))),
		kit.Apply(kube.Render(operatorManifests, struct {
			names
			RetryStep, Interval time.Duration
		}{in.names, p.Paced(retryStep), interval})))(ctx, p)
}

// inject ships a release that has the flaw, or takes DNS away.
func (in *incident) inject(ctx context.Context, p *harness.Platform) error {
	if in.cause == format.ClusterDNSDown {
		return stopDNS(ctx, p)
	}
	before, err := clusteroperator.Read(ctx, p.Kube, clusteroperator.Installer)
	if err != nil {
		return err
	}
	if err := in.publish(in.release)(ctx, p); err != nil {
		return err
	}
	if !in.release.Fragile {
		return awaitStart(ctx, p, before.Extension.Started+1)
	}
	// Once the installer has taken up the new release, nothing puts the budget back.
	applied := kit.Await(client.ObjectKey{Namespace: in.Namespace, Name: in.Backend}, func(service *corev1.Service) error {
		if service.Spec.ClusterIP != corev1.ClusterIPNone {
			return errors.New("the installer has not applied the release")
		}
		return nil
	})
	if err := applied(ctx, p); err != nil {
		return err
	}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: in.Backend}}
	return client.IgnoreNotFound(p.Kube.Delete(ctx, budget))
}

// stopDNS waits for the pod to go, so that the next upgrade is sure to miss it.
func stopDNS(ctx context.Context, p *harness.Platform) error {
	dns := fixture.DNSDeployment
	if err := kit.Patch(kit.Deployment(dns.Namespace, dns.Name), `{"spec":{"replicas":0}}`)(ctx, p); err != nil {
		return err
	}
	var pods corev1.PodList
	return kube.AwaitList(ctx, p.Kube, &pods, func() error {
		if len(pods.Items) > 0 {
			return errors.New("pod " + pods.Items[0].Name + " is still there")
		}
		return nil
	}, client.InNamespace(dns.Namespace), client.MatchingLabels{"k8s-app": dns.Name})
}

// blip is the checker's error if it is Degraded, or has been in the latest upgrade.
func (in *incident) blip(ctx context.Context, p *harness.Platform) (string, error) {
	list := clusteroperator.List()
	if err := p.Kube.List(ctx, list); err != nil {
		return "", err
	}
	now, err := operatorsIn(list)
	if err != nil {
		return "", err
	}
	if !now.degraded && now.checker.Blips == now.installer.Blips {
		return "", fmt.Errorf("ClusterOperator %s has not gone Degraded in upgrade %d", clusteroperator.Checker, now.installer.Started)
	}
	return kit.Showing(now.checker.LastBlip, in.fragments...)
}
