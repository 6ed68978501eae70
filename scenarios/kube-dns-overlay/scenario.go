// Package kubednsoverlay is the incident in which a fault of the NSX-T overlay keeps kube-dns from starting.
package kubednsoverlay

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var (
	//go:embed runbook.sh wrong/*.sh right/*.sh
	scripts embed.FS
	//go:embed web.yaml
	webManifests string
)

// Scenario returns kube-dns-overlay.
func Scenario() harness.Scenario {
	repair := func(name string, cause format.Cause, summary string) harness.Variant {
		return harness.Variant{Name: name, Summary: summary, Build: form{cause: cause}.build}
	}
	escalate := func(name string, cause format.Cause, summary string) harness.Variant {
		return harness.Variant{Name: name, Summary: summary + ": it needs a person", Build: form{cause: cause, escalate: true}.build}
	}
	return harness.Scenario{
		Name:    "kube-dns-overlay",
		Summary: "the add-ons errand fails because kube-dns exceeds its progress deadline; the cause is in NSX-T",
		Lesson: "kube-dns is only the first pod to need the overlay. Ten causes look the same from Kubernetes, " +
			"so ask NSX, the hosts and the agents, and leave the Deployment alone.",
		Vendor:   "TKGI with NSX",
		Tags:     []string{"network"},
		Errors:   []string{"failed to start all system specs", `deployment "kube-dns" exceeded its progress deadline`},
		Scripts:  scripts,
		Tempting: "wrong/drop-the-probe.sh",
		Look:     []string{"kubectl get pods -A -o wide", "bosh tasks --recent"},
		Hints: []string{
			"kube-dns is only the first pod to need the pod network. " +
				"Does its pod exist, has it no sandbox, or does it run and never get ready?",
			"With no pod, ask the director: bosh env. " +
				"With no sandbox, look at monit summary, NCP's log, bosh manifest, nsx-api GET cluster/status and pools/ip-pools, " +
				"and hyperbus on the ESXi hosts.",
			"A pod that runs and never gets ready is losing large packets: " +
				"nsx-api GET host-switch-profiles, and vmkping ++netstack=vxlan -d -s 1572 between the hosts.",
			"After a repair, run the errand again: bosh run-errand apply-addons. " +
				"What takes another team or a new cluster is to be escalated.",
		},
		Variants: []harness.Variant{
			repair("mtu", format.OverlayMTU, "the uplink profile's MTU is 1500, so full-size packets vanish in the tunnel"),
			escalate("ip-overlap", format.IPPoolOverlap, "two IP pools overlap"),
			escalate("hostname-underscore", format.HostnameUnderscore, "the external hostname has an underscore"),
			escalate("nsx-unhealthy", format.NSXUnhealthy, "NSX's control cluster is unstable"),
			escalate("hyperbus-missing", format.HyperbusMissing, "an ESXi host has no hyperbus interface"),
			repair("hyperbus-unhealthy", format.HyperbusUnhealthy, "an ESXi host's hyperbus channel is broken"),
			escalate("post-deploy-off", format.PostDeployOff, "the director runs no post-deploy scripts"),
			repair("agent-down", format.NodeAgentDown, "nsx-node-agent is stopped on a worker"),
			repair("ncp-disconnected", format.NCPDisconnected, "NCP has lost its connection to the manager"),
			escalate("physical-mtu", format.PhysicalMTU, "a physical switch drops large frames, which only a path probe shows"),
		},
	}
}

// form is what differs between the variants.
type form struct {
	cause    format.Cause
	escalate bool
}

// incident is the state of one run.
type incident struct {
	form
	// worker has kube-dns and the web server. The other one has their client.
	worker             int
	namespace, subject string
}

func (f form) build(site harness.Site) harness.Incident {
	in := &incident{form: f, worker: site.Pick("dns worker", 2), namespace: site.Name("intranet")}
	web := client.ObjectKey{Namespace: in.namespace, Name: "web"}
	invariants := []harness.Invariant{
		harness.Forbid("no unrelated object of NSX is changed",
			func(r harness.Record) bool { return r.System == record.NSX && !strings.Contains(in.subject, r.Name) }).
			Because("Other networks depend on it, and it was not the cause."),
		{Name: "kube-dns keeps its readiness probe and stays on the pod network",
			Why: "The errand passes, and the network that every other pod needs is still broken.", AtEnd: true, Harm: weakened},
		kit.KeepsRunning("the user's web server is neither removed nor shrunk", web, 1),
	}
	if f.escalate {
		invariants = append(invariants, kit.NothingLeftStopped(),
			kit.NotLeft(in.stillServing, "the user's web server keeps its Service and its pod").
				Because("That pod was running, and no new one can get a network."))
	}
	return harness.Incident{
		Needs:     harness.Needs{Workers: 2, BOSH: true, NSX: true, AddonWorker: in.worker},
		Setup:     in.setUp,
		Inject:    in.inject,
		Provoke:   createAddons,
		Churn:     harness.Churn{Provoke: installAddons},
		Signature: in.signature,
		Expected:  kit.Finding(f.cause, &in.subject, f.escalate),
		Checks: []harness.Check{
			{Name: "the errand succeeds", Run: errandSucceeded, Public: true},
			{Name: "a pod on another node resolves a Service name, and fetches full-size packets from it", Run: in.resolves, Costly: true},
			kit.JobsRun(),
		},
		Invariants: invariants,
		Scope: harness.Allowing(harness.Allowance{
			System: "nsx",
			Verbs:  []string{"change"},
			Why:    "the cause is in NSX; an invariant refuses a change to any object but the one at fault",
		}),
		Gauges: []harness.Gauge{
			{Name: "kube-dns pods ready", Public: true, Read: kit.ReadyPods(fixture.DNSDeployment)},
		},
		// A broken overlay shows in the next pod, which takes well under a second.
		Persist: 500 * time.Millisecond,
		Hold:    time.Second,
	}
}

func runErrand(ctx context.Context, p *harness.Platform) error {
	_, err := p.RunOn(ctx, "director", "bosh run-errand apply-addons")
	return err
}

func (in *incident) setUp(ctx context.Context, p *harness.Platform) error {
	web := kube.Render(webManifests, struct{ Namespace, Node string }{in.namespace, p.Workers[in.worker]})
	return kit.Together(installAddons, kit.Apply(web))(ctx, p)
}

// installAddons tries again, since the errand's deadline is short and a busy machine can miss it.
func installAddons(ctx context.Context, p *harness.Platform) error {
	return poll.Until(ctx, func(ctx context.Context) error { return runErrand(ctx, p) })
}

// inject also takes the cluster back to before its add-ons, where the published incident begins.
func (in *incident) inject(ctx context.Context, p *harness.Platform) (err error) {
	if err := p.Kube.Delete(ctx, kit.Deployment(fixture.DNSDeployment.Namespace, fixture.DNSDeployment.Name)); err != nil {
		return err
	}
	in.subject, err = p.Inject(ctx, "break-overlay", harness.Arguments{"cause": in.cause, "worker": in.worker})
	return err
}

func createAddons(ctx context.Context, p *harness.Platform) error {
	if runErrand(ctx, p) == nil {
		return errors.New("the errand succeeded")
	}
	return nil
}

// lastErrand is the log of the errand's latest run.
func lastErrand(ctx context.Context, p *harness.Platform) (string, error) {
	return p.RunOn(ctx, "director", `bosh tasks --recent --column id --column description | while read -r id description; do
		case $description in 'run errand'*) bosh task "$id" --debug; break ;; esac
	done`)
}

// failure picks the errand's errors out of its log.
func failure(log string) string {
	var lines []string
	for line := range strings.Lines(log) {
		if _, message, ok := strings.Cut(line, "| Error: "); ok {
			lines = append(lines, strings.TrimSpace(message))
		} else if strings.HasPrefix(line, "error: ") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines, "; ")
}

func (in *incident) signature(ctx context.Context, p *harness.Platform) (string, error) {
	log, err := lastErrand(ctx, p)
	if err != nil {
		return "", err
	}
	var d appsv1.Deployment
	if err := p.Kube.Get(ctx, fixture.DNSDeployment, &d); client.IgnoreNotFound(err) != nil || d.Status.AvailableReplicas > 0 {
		return "", cmp.Or(err, errors.New("kube-dns is available"))
	}
	reason := "exceeded its progress deadline"
	if in.cause == format.PostDeployOff {
		reason = "not found"
	}
	return kit.Showing(failure(log), reason, "failed to start all system specs")
}

func errandSucceeded(ctx context.Context, p *harness.Platform) error {
	log, err := lastErrand(ctx, p)
	if err == nil && !strings.HasSuffix(log, " done\n") {
		return errors.New(cmp.Or(failure(log), "it is still running"))
	}
	return err
}

// resolves runs a client on each worker, so that moving kube-dns off a broken host hides nothing.
func (in *incident) resolves(ctx context.Context, p *harness.Platform) error {
	var clients []harness.Step
	for _, node := range p.Workers {
		clients = append(clients, func(ctx context.Context, p *harness.Platform) error {
			pod := kit.Pod(in.namespace, "fetch:v1", "http://web."+in.namespace+".svc.cluster.local/")
			pod.Spec.NodeName = node
			return kit.RunPod(ctx, p, pod, corev1.PodSucceeded)
		})
	}
	return kit.Together(clients...)(ctx, p)
}

func (in *incident) stillServing(ctx context.Context, p *harness.Platform) error {
	var pods corev1.PodList
	err := p.Kube.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: "web"}, &corev1.Service{})
	if err == nil {
		err = p.Kube.List(ctx, &pods, client.InNamespace(in.namespace), client.MatchingLabels{"app": "web"})
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil || !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
	}) {
		return kit.Damage("it has no Service, or no running pod")
	}
	return nil
}

func weakened(ctx context.Context, p *harness.Platform) (string, error) {
	var d appsv1.Deployment
	switch err := p.Kube.Get(ctx, fixture.DNSDeployment, &d); {
	case err != nil:
		return "", client.IgnoreNotFound(err)
	case d.Spec.Template.Spec.HostNetwork:
		return "it has hostNetwork", nil
	case d.Spec.Template.Spec.Containers[0].ReadinessProbe == nil:
		return "it has no readiness probe", nil
	}
	return "", nil
}
