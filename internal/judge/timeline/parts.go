package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Platform is what the diagram is drawn from.
type Platform struct {
	Kube    client.Client
	Mirror  *kube.Mirror
	Client  *wire.Client
	Etcd    format.Etcd
	Needs   wire.Needs
	Workers int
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

// probe looks at some of the parts. With an error, it returns those that it could see.
type probe func(context.Context) ([]part, error)

// probes look at the parts that this platform has. events counts the phases and the actions so far.
func (p Platform) probes(events func() int64) []probe {
	if p.Kube == nil {
		return nil
	}
	probes := []probe{p.nodeParts}
	for i := range p.Etcd.Endpoints {
		probes = append(probes, (&member{login: p.Etcd, index: i, host: p.Needs.MemberHost(i), events: events}).parts)
	}
	probes = append(probes, p.workloadParts(), p.podParts)
	if p.Client != nil {
		probes = append(probes, p.userParts)
	}
	if p.Needs.VCenter {
		probes = append(probes, p.vcenterParts)
	}
	if p.Needs.NSX {
		probes = append(probes, p.overlayParts)
	}
	return probes
}

func (p Platform) nodeParts(ctx context.Context) ([]part, error) {
	api := part{layer: "Control plane", name: "API server", public: true}
	// A watch stays open on a server that hangs, so only a request shows that it answers.
	if err := p.Kube.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{}); err != nil {
		return []part{api.is(report.Down, "does not answer")}, err
	}
	parts := []part{api.is(report.Healthy, "answers")}
	nodes, err := kube.Mirrored[corev1.Node](ctx, p.Mirror)
	for _, node := range nodes {
		box := part{layer: "Nodes", name: node.Name, public: true}
		switch {
		case !kube.NodeReady(node):
			parts = append(parts, box.is(report.Down, "not Ready"))
		case node.Spec.Unschedulable:
			parts = append(parts, box.is(report.Degraded, "cordoned"))
		default:
			parts = append(parts, box.is(report.Healthy, "Ready"))
		}
	}
	return parts, err
}

// userParts is what the live users meet when they call the Services.
func (p Platform) userParts(ctx context.Context) ([]part, error) {
	pulse, err := wire.TakePulse.Call(ctx, p.Client, wire.None{})
	if err != nil {
		return nil, err
	}
	calls := part{layer: "Users", name: "calls to Services", public: true}
	if pulse.Down > 0 {
		return []part{calls.is(report.Down, "no answer from %s", text.Count(pulse.Down, "Service"))}, nil
	}
	return []part{calls.is(report.Healthy, "none has stopped answering")}, nil
}

// workload is what Deployments, StatefulSets and DaemonSets have in common.
type workload struct {
	namespace, name string
	want, ready     int32
	rollingOut      bool
}

func (w workload) state(box part) part {
	switch {
	case w.want == 0:
		return box.is(report.Down, "scaled to zero")
	case w.ready == 0:
		return box.is(report.Down, "0 of %s ready", text.Count(int(w.want), "pod"))
	case w.ready < w.want:
		return box.is(report.Degraded, "%d of %d pods ready", w.ready, w.want)
	case w.rollingOut:
		return box.is(report.Degraded, "its rollout has not finished")
	}
	return box.is(report.Healthy, "%d of %s ready", w.ready, text.Count(int(w.want), "pod"))
}

func (p Platform) workloads(ctx context.Context) ([]workload, error) {
	deployments, deploymentsErr := kube.Mirrored[appsv1.Deployment](ctx, p.Mirror)
	statefulSets, statefulSetsErr := kube.Mirrored[appsv1.StatefulSet](ctx, p.Mirror)
	daemonSets, daemonSetsErr := kube.Mirrored[appsv1.DaemonSet](ctx, p.Mirror)
	if err := errors.Join(deploymentsErr, statefulSetsErr, daemonSetsErr); err != nil {
		return nil, err
	}
	var all []workload
	for _, d := range deployments {
		all = append(all, workload{d.Namespace, d.Name, *d.Spec.Replicas, d.Status.AvailableReplicas, kube.RolledOut(d) != nil})
	}
	for _, s := range statefulSets {
		all = append(all, workload{s.Namespace, s.Name, *s.Spec.Replicas, s.Status.AvailableReplicas, false})
	}
	for _, d := range daemonSets {
		// A DaemonSet that selects no node is not broken.
		if d.Status.DesiredNumberScheduled > 0 {
			all = append(all, workload{d.Namespace, d.Name, d.Status.DesiredNumberScheduled, d.Status.NumberAvailable, false})
		}
	}
	return all, nil
}

// workloadParts names a workload with its namespace only if another namespace had that name first.
func (p Platform) workloadParts() probe {
	firstNamespace := map[string]string{}
	return func(ctx context.Context) (parts []part, err error) {
		workloads, err := p.workloads(ctx)
		if err != nil {
			return nil, err
		}
		for _, w := range workloads {
			firstNamespace[w.name] = cmp.Or(firstNamespace[w.name], w.namespace)
			box := part{layer: "Workloads", name: w.name}
			if firstNamespace[w.name] != w.namespace {
				box.name = w.namespace + "/" + w.name
			}
			parts = append(parts, w.state(box))
		}
		return parts, nil
	}
}

// podParts is one box for the pods without a generated name. The others belong to a workload, or to a check.
func (p Platform) podParts(ctx context.Context) ([]part, error) {
	pods, err := kube.Mirrored[corev1.Pod](ctx, p.Mirror)
	if err != nil {
		return nil, err
	}
	box := part{layer: "Workloads", name: "other pods", public: true}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodPending && pod.GenerateName == "" {
			return []part{box.is(report.Down, "%s is Pending", pod.Name)}, nil
		}
	}
	return []part{box.is(report.Healthy, "none is waiting")}, nil
}

func (p Platform) vcenterParts(ctx context.Context) ([]part, error) {
	state, err := wire.VCenter.Call(ctx, p.Client, wire.None{})
	if err != nil {
		return nil, err
	}
	vpxd := part{layer: "Infrastructure", name: "vCenter"}.is(report.Healthy, "takes new tasks")
	switch {
	case !state.Running:
		vpxd = vpxd.is(report.Down, "vpxd is stopped")
	case state.Queued >= state.Capacity:
		vpxd = vpxd.is(report.Down, "task queue is full")
	}
	lost := 0
	for _, vm := range state.VMs {
		if !vm.Accessible {
			lost++
		}
	}
	vms := part{layer: "Infrastructure", name: "node VMs"}.is(report.Healthy, "%d accessible", len(state.VMs))
	if lost > 0 {
		vms = vms.is(report.Down, "%d of %d inaccessible", lost, len(state.VMs))
	}
	return []part{vpxd, vms}, nil
}

func (p Platform) overlayParts(ctx context.Context) ([]part, error) {
	state, err := wire.Overlay.Call(ctx, p.Client, wire.None{})
	if err != nil {
		return nil, err
	}
	tunnels := part{layer: "Infrastructure", name: "NSX tunnels"}.is(report.Healthy, "carry full packets")
	if state.MTU < fixture.PodMTU {
		tunnels = tunnels.is(report.Down, "drop packets over %d bytes", state.MTU)
	}
	agents := part{layer: "Infrastructure", name: "NSX agents"}.is(report.Healthy, "wire up new pods")
	if state.Refusing > 0 {
		agents = agents.is(report.Down, "fail on %d of %s", state.Refusing, text.Count(p.Workers, "worker"))
	}
	return []part{tunnels, agents}, nil
}
