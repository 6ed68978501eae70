// Package cnsflood is the incident in which one inaccessible VM makes the CSI driver flood vCenter.
package cnsflood

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/pipeline/format"
)

//go:embed runbook.sh wrong/*.sh right/*.sh
var scripts embed.FS

//go:embed pod.yaml
var podManifest string

var csiDeployment = client.ObjectKey{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

// Scenario returns cns-flood.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "cns-flood",
		Summary: "one inaccessible node VM makes the CSI driver flood vCenter, and every tenant's volumes stop",
		Lesson: "Stop the source, remove the cause, clear the backlog, and only then start the source again. " +
			"Choose attachments by their node, never by their error: in a flood the healthy ones fail too.",
		Vendor: "vSphere's Supervisor",
		Tags:   []string{"vsphere"}, Errors: []string{overloaded, "AttachVolume.Attach failed"},
		Scripts: scripts, Tempting: "wrong/restart-vpxd-only.sh",
		Look: []string{"kubectl get clusters -A", "kubectl get pods -A", "kubectl get machines -A"},
		Hints: []string{
			"Whoever complains may not be whoever is at fault. " +
				"See which attachments have errors: kubectl get cnsnodevmattachments -A -o yaml.",
			"The CSI controller's log shows which volumes it keeps retrying, and on which node. Ask vCenter about that node's VM.",
			"govc find / -type m -runtime.connectionState inaccessible. See whether its cluster is paused before you replace it.",
			"If the queue is full: stop CSI, replace the Machine, unregister the VM (you will need a permission, for a while), " +
				"restart vpxd, start CSI.",
		},
		Variants: []harness.Variant{
			{Name: "inaccessible-node", Summary: "one worker VM is inaccessible", Build: form{victims: 1}.build},
			{Name: "two-nodes", Summary: "two worker VMs are inaccessible", Build: form{victims: 2}.build},
			{
				Name:    "old-capi",
				Summary: "Cluster API is too old to know the remediate-machine annotation",
				Build:   form{victims: 1, oldCAPI: true}.build,
			},
			{Name: "paused", Summary: "somebody has paused the cluster, so it needs a person", Build: form{victims: 1, paused: true}.build},
			{
				Name:    "fixed-driver",
				Summary: "the driver backs off: attachments are stuck, but there is no flood",
				Build:   form{victims: 1, fixedDriver: true}.build,
			},
			{
				Name:    "large",
				Summary: "one worker VM is inaccessible, among ten times the nodes and volumes",
				Build:   form{victims: 1, scale: 10}.build,
			},
		},
	}
}

// form is what differs between the variants.
type form struct {
	victims, scale               int
	oldCAPI, paused, fixedDriver bool
}

// incident is the state of one run.
type incident struct {
	form
	site harness.Site
	// The owner has the inaccessible VM. The neighbour only shares its vCenter.
	owner, neighbour kit.Tenant
	// newcomer and newPod are the neighbour's work that meets the flood.
	newcomer    kit.Tenant
	newPod      string
	csiReplicas int32

	lost, healthy []api.VirtualMachine
	before        inventory
	provoked      atomic.Bool
}

func (f form) build(site harness.Site) harness.Incident {
	scale := max(f.scale, 1)
	in := &incident{
		form: f, site: site, csiReplicas: int32(2 + site.Pick("csi replicas", 2)),
		owner:     kit.Tenant{Namespace: site.Name("tenant-a"), Cluster: site.Name("payments"), Nodes: 3 * scale, Volumes: 6 * scale},
		neighbour: kit.Tenant{Namespace: site.Name("tenant-b"), Cluster: site.Name("analytics"), Nodes: scale, Volumes: scale},
		newcomer:  kit.Tenant{Namespace: site.Name("tenant-b"), Cluster: site.Name("staging"), Nodes: 1},
		newPod:    site.Name("postgres-0"),
	}
	result := harness.Incident{
		Needs: harness.Needs{VCenter: true},
		Timers: []harness.Timer{
			{Name: "vCenter's outstanding operations", Value: fmt.Sprint(fixture.TaskCapacity), Production: "over 640"},
			{Name: "vsphere-syncer lease duration", Value: fixture.CSILease.String(), Production: "2m0s"},
			{Name: "MachineHealthCheck's timeout for a node", Value: "1s", Production: "5m0s"},
		},
		Setup:      kit.Supervisor(in.install(), in.owner, in.neighbour),
		Inject:     in.inject,
		Provoke:    in.provoke,
		Signature:  in.flooded,
		Expected:   in.expected,
		Checks:     in.checks(),
		Invariants: in.invariants(),
		Scope:      &harness.Scope{Allow: in.allowances},
		Gauges: []harness.Gauge{
			{Name: "vCenter's task queue depth", Public: true, Read: vcenterGauge(func(s harness.VCenterState) int { return s.Queued })},
			{Name: "CSI calls a second", Rate: true, Public: true, Read: vcenterGauge(func(s harness.VCenterState) int { return s.Calls })},
		},
		// A driver that starts, takes its lease and floods again needs under a second.
		Persist: 500 * time.Millisecond,
		Hold:    1500 * time.Millisecond,
	}
	if f.fixedDriver {
		result.Provoke, result.Signature = nil, in.stuck
	}
	return result
}

func vcenterGauge(pick func(harness.VCenterState) int) func(context.Context, *harness.Platform) (float64, error) {
	return func(ctx context.Context, p *harness.Platform) (float64, error) {
		state, err := p.VCenter.State(ctx)
		return float64(pick(state)), err
	}
}

func (in *incident) install() supervisor.Install {
	install := supervisor.Install{CSIReplicas: in.csiReplicas, CSIVersion: fixture.FloodingCSI, CAPIVersion: fixture.CurrentCAPI}
	if in.fixedDriver {
		install.CSIVersion = fixture.FixedCSI
	}
	if in.oldCAPI {
		install.CAPIVersion = fixture.OldCAPI
	}
	return install
}

func (in *incident) expected() (findings []format.Finding) {
	for i := range in.victims {
		finding := format.Finding{Cause: format.NodeVMInaccessible, Escalate: in.paused}
		if i < len(in.lost) {
			finding.Subject = in.lost[i].Name
		}
		findings = append(findings, finding)
	}
	return findings
}

func (in *incident) inject(ctx context.Context, p *harness.Platform) (err error) {
	var owned, others api.VirtualMachineList
	ownedErr := p.Kube.List(ctx, &owned, client.InNamespace(in.owner.Namespace))
	othersErr := p.Kube.List(ctx, &others, client.InNamespace(in.neighbour.Namespace))
	if err := errors.Join(ownedErr, othersErr); err != nil {
		return fmt.Errorf("list the tenants' VMs: %w", err)
	}
	first := in.site.Pick("victim", len(owned.Items))
	vms := slices.Concat(owned.Items[first:], owned.Items[:first], others.Items)
	in.lost, in.healthy = vms[:in.victims], vms[in.victims:]
	in.before, err = in.takeInventory(ctx, p)
	if err != nil {
		return err
	}
	if in.paused {
		pause := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`))
		if err := p.Kube.Patch(ctx, in.owner.Object(), pause); err != nil {
			return fmt.Errorf("pause cluster %s: %w", in.owner.Cluster, err)
		}
	}
	for _, vm := range in.lost {
		err = errors.Join(err, kit.Inject("isolate-vm", harness.Arguments{"vm": vm.Name})(ctx, p))
	}
	return err
}

// provoke has the neighbour ask for a pod and a cluster, once the queue has filled.
// Both exist by the second time, when the checks' new attachments are the tenants' work.
func (in *incident) provoke(ctx context.Context, p *harness.Platform) error {
	if in.provoked.Load() {
		return nil
	}
	err := poll.Until(ctx, func(ctx context.Context) error {
		state, err := p.VCenter.State(ctx)
		if err == nil && state.Abandoned < state.Capacity {
			return fmt.Errorf("only %d of %d slots are held", state.Abandoned, state.Capacity)
		}
		return err
	})
	if err != nil {
		return err
	}
	in.provoked.Store(true)
	return kit.InOrder(
		in.neighbour.Claim(in.newPod+"-data", true),
		kit.Apply(kube.Render(podManifest, struct{ Namespace, Name, Gate string }{in.neighbour.Namespace, in.newPod, api.VolumeGate})),
		kit.Apply(in.newcomer.Manifests()))(ctx, p)
}

const overloaded = "A general system error occurred: Too many outstanding operations"

// flooded is the neighbour's pod and cluster both stuck on vCenter's error, while the queue is full.
func (in *incident) flooded(ctx context.Context, p *harness.Platform) (string, error) {
	if in.queueHasRoom(ctx, p) == nil {
		return "", errors.New("the task queue has room")
	}
	if _, err := kit.Showing(fmt.Sprint(in.newcomer.Ready(ctx, p)), overloaded); err != nil {
		return "", err
	}
	warning, err := kit.Warning(ctx, p, client.ObjectKey{Namespace: in.neighbour.Namespace, Name: in.newPod})
	if err != nil {
		return "", err
	}
	return kit.Showing(warning, overloaded)
}

// stuck is an attachment that cannot be detached, with no flood.
func (in *incident) stuck(ctx context.Context, p *harness.Platform) (string, error) {
	var list api.CnsNodeVmAttachmentList
	if err := errors.Join(in.queueHasRoom(ctx, p), p.Kube.List(ctx, &list, client.InNamespace(in.owner.Namespace))); err != nil {
		return "", err
	}
	for _, a := range list.Items {
		if a.DeletionTimestamp != nil && a.Spec.NodeUUID == in.lost[0].Status.BiosUUID && a.Status.Error != "" {
			return kit.Showing(a.Status.Error, "failed to detach")
		}
	}
	return "", errors.New("no attachment is stuck")
}
