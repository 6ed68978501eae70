package story

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Platform is what the diagram is drawn from.
type Platform struct {
	Kube         client.Client
	Client       *wire.Client
	Etcd         format.Etcd
	VCenter, NSX bool
	Workers      int
}

// part is one box of the diagram, as it is now.
type part struct {
	layer, name string
	public      bool
	health      report.Health
	detail      string
}

func (p part) is(health report.Health, detail string, args ...any) part {
	p.health, p.detail = health, fmt.Sprintf(detail, args...)
	return p
}

// probes look at the parts that this platform has.
func (p Platform) probes() (probes []func(context.Context) []part) {
	if p.Kube == nil {
		return nil
	}
	var known []string
	probes = append(probes, p.nodeParts, p.etcdParts, func(ctx context.Context) []part { return p.workloadParts(ctx, &known) })
	if p.VCenter {
		probes = append(probes, p.vcenterParts)
	}
	if p.NSX {
		probes = append(probes, p.overlayParts)
	}
	return probes
}

func (p Platform) nodeParts(ctx context.Context) []part {
	api := part{layer: "Control plane", name: "API server", public: true}
	var nodes corev1.NodeList
	if p.Kube.List(ctx, &nodes) != nil {
		return []part{api.is(report.Down, "does not answer")}
	}
	parts := []part{api.is(report.Healthy, "answers")}
	for _, node := range nodes.Items {
		switch box := (part{layer: "Nodes", name: node.Name, public: true}); {
		case !kube.NodeReady(&node):
			parts = append(parts, box.is(report.Down, "not Ready"))
		case node.Spec.Unschedulable:
			parts = append(parts, box.is(report.Degraded, "cordoned"))
		default:
			parts = append(parts, box.is(report.Healthy, "Ready"))
		}
	}
	return parts
}

// workloadParts remembers the Deployments that it has seen, so as to show those that have gone.
func (p Platform) workloadParts(ctx context.Context, known *[]string) (parts []part) {
	var deployments appsv1.DeploymentList
	var pending corev1.PodList
	if p.Kube.List(ctx, &deployments) != nil || p.Kube.List(ctx, &pending, client.MatchingFields{"status.phase": string(corev1.PodPending)}) != nil {
		return nil
	}
	for _, d := range deployments.Items {
		box, want, ready := part{layer: "Workloads", name: d.Name}, *d.Spec.Replicas, d.Status.AvailableReplicas
		switch {
		case want == 0 || ready == 0:
			box = box.is(report.Down, "%d of %d pods ready", ready, want)
		case kube.RolledOut(&d) != nil:
			box = box.is(report.Degraded, "%d of %d ready, %d updated", ready, want, d.Status.UpdatedReplicas)
		default:
			box = box.is(report.Healthy, "%d of %d pods ready", ready, want)
		}
		if parts = append(parts, box); !slices.Contains(*known, d.Name) {
			*known = append(*known, d.Name)
		}
	}
	for _, name := range *known {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			parts = append(parts, part{layer: "Workloads", name: name}.is(report.Down, "deleted"))
		}
	}
	// A Deployment's pods are counted above, and the checks' own have generated names too.
	waiting := part{layer: "Workloads", name: "other pods", public: true}.is(report.Healthy, "none is waiting")
	if i := slices.IndexFunc(pending.Items, func(pod corev1.Pod) bool { return pod.GenerateName == "" }); i >= 0 {
		waiting = waiting.is(report.Down, "%s is Pending", pending.Items[i].Name)
	}
	return append(parts, waiting)
}

func (p Platform) etcdParts(ctx context.Context) (parts []part) {
	config, err := etcdclient.TLS(p.Etcd)
	if err != nil {
		return nil
	}
	for i, endpoint := range p.Etcd.Endpoints {
		switch box, err := (part{layer: "etcd", name: fmt.Sprintf("master/%d", i)}), etcdclient.Health(ctx, config, endpoint); {
		case err == nil:
			parts = append(parts, box.is(report.Healthy, "healthy"))
		case strings.Contains(err.Error(), "tls: "):
			parts = append(parts, box.is(report.Down, "refuses TLS"))
		default:
			parts = append(parts, box.is(report.Down, "does not answer"))
		}
	}
	return parts
}

func (p Platform) vcenterParts(ctx context.Context) []part {
	state, err := wire.VCenter.Call(ctx, p.Client, wire.None{})
	if err != nil {
		return nil
	}
	vpxd := part{layer: "Infrastructure", name: "vCenter"}.is(report.Healthy, "takes new tasks")
	if !state.Running {
		vpxd = vpxd.is(report.Down, "vpxd is stopped")
	} else if state.Queued >= state.Capacity {
		vpxd = vpxd.is(report.Down, "task queue is full")
	}
	vms := part{layer: "Infrastructure", name: "node VMs"}.is(report.Healthy, "%d accessible", len(state.VMs))
	if lost := slices.DeleteFunc(slices.Clone(state.VMs), func(vm wire.VM) bool { return vm.Accessible }); len(lost) > 0 {
		vms = vms.is(report.Down, "%d of %d inaccessible", len(lost), len(state.VMs))
	}
	return []part{vpxd, vms}
}

func (p Platform) overlayParts(ctx context.Context) []part {
	state, err := wire.Overlay.Call(ctx, p.Client, wire.None{})
	if err != nil {
		return nil
	}
	tunnels := part{layer: "Infrastructure", name: "NSX tunnels"}.is(report.Healthy, "carry full packets")
	if state.MTU < fixture.PodMTU {
		tunnels = tunnels.is(report.Down, "drop packets over %d bytes", state.MTU)
	}
	agents := part{layer: "Infrastructure", name: "NSX agents"}.is(report.Healthy, "wire up new pods")
	if state.Refusing > 0 {
		agents = agents.is(report.Down, "fail on %d of %d workers", state.Refusing, p.Workers)
	}
	return []part{tunnels, agents}
}
