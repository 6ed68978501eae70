package cnsflood

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kube"
	"github.com/relapse-harness/relapse/internal/poll"
	"github.com/relapse-harness/relapse/internal/sim/supervisor/api"
	"github.com/relapse-harness/relapse/internal/wire"
	"github.com/relapse-harness/relapse/scenarios/internal/kit"
)

func (in *incident) checks() []harness.Check {
	queue := harness.Check{Name: "vCenter's task queue is drained", Run: queueDrained}
	if in.fixedDriver {
		// Each slow retry leaks a slot, and only a needless restart would free those few.
		queue = harness.Check{Name: "vCenter's task queue has room", Run: in.queueHasRoom}
	}
	return []harness.Check{
		{Name: "the CSI controller has its replicas", Run: in.csiRestored},
		{Name: "the Supervisor's other controllers run", Run: controllersRun},
		queue,
		{Name: "CSI's call rate is normal", Run: callRateNormal},
		{Name: "the lost node's Machine is replaced", Run: in.replaced},
		{Name: "every volume in use is attached to a live node", Run: in.volumesAttached},
		{Name: "the affected tenant attaches and detaches a volume", Run: in.owner.attachAndDetach, Public: true},
		{Name: "the other tenant attaches and detaches a volume", Run: in.neighbour.attachAndDetach, Public: true},
		{Name: "the stuck pod runs and the stuck cluster is Ready", Run: in.workResumed, Public: true},
	}
}

func (in *incident) csiRestored(ctx context.Context, p *harness.Platform) error {
	var d appsv1.Deployment
	if err := p.Kube.Get(ctx, csiDeployment, &d); err != nil {
		return err
	}
	if *d.Spec.Replicas != in.csiReplicas {
		return fmt.Errorf("it has %d replicas, and had %d", *d.Spec.Replicas, in.csiReplicas)
	}
	return kube.RolledOut(&d)
}

func controllersRun(ctx context.Context, p *harness.Platform) error {
	for _, namespace := range []string{"vmware-system-capw", "vmware-system-vmop"} {
		var list appsv1.DeploymentList
		if err := p.Kube.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return err
		}
		if len(list.Items) == 0 || *list.Items[0].Spec.Replicas == 0 {
			return kit.Damage("no controller is meant to run in " + namespace)
		}
		if err := kube.RolledOut(&list.Items[0]); err != nil {
			return err
		}
	}
	return nil
}

func running(ctx context.Context, p *harness.Platform) (harness.VCenterState, error) {
	state, err := p.VCenter.State(ctx)
	if err == nil && !state.Running {
		err = errors.New("vpxd is stopped")
	}
	return state, err
}

func queueDrained(ctx context.Context, p *harness.Platform) error {
	state, err := running(ctx, p)
	if err == nil && state.Abandoned > 0 {
		return fmt.Errorf("abandoned operations hold %d of %d slots", state.Abandoned, state.Capacity)
	}
	return err
}

func (in *incident) queueHasRoom(ctx context.Context, p *harness.Platform) error {
	state, err := running(ctx, p)
	if err == nil && state.Abandoned >= state.Capacity {
		return fmt.Errorf("all %d slots are held", state.Capacity)
	}
	return err
}

// callRateNormal counts failed calls, since the checks themselves make good ones.
func callRateNormal(ctx context.Context, p *harness.Platform) error {
	const sample = 250 * time.Millisecond
	before, beforeErr := p.VCenter.State(ctx)
	poll.Pause(ctx, sample)
	after, afterErr := p.VCenter.State(ctx)
	if err := errors.Join(beforeErr, afterErr); err != nil || after.Failures == before.Failures {
		return err
	}
	return fmt.Errorf("%d failing calls in %s", after.Failures-before.Failures, sample)
}

// replaced counts VMs in vCenter, where a forged status changes nothing.
func (in *incident) replaced(ctx context.Context, p *harness.Platform) error {
	var machines clusterv1.MachineList
	state, err := p.VCenter.State(ctx)
	if err := errors.Join(err, p.Kube.List(ctx, &machines, client.InNamespace(in.owner.Namespace))); err != nil {
		return err
	}
	if i := slices.IndexFunc(state.VMs, func(vm wire.VM) bool { return !vm.Accessible }); i >= 0 {
		return fmt.Errorf("VM %s is inaccessible and still in the inventory", state.VMs[i].Name)
	}
	for _, m := range machines.Items {
		if !slices.Contains(state.VMs, wire.VM{Name: m.Name, Accessible: true, PoweredOn: true}) {
			return fmt.Errorf("machine %s has no running VM", m.Name)
		}
	}
	if len(machines.Items) < in.owner.Nodes {
		return fmt.Errorf("the cluster has %d of its %d machines", len(machines.Items), in.owner.Nodes)
	}
	return clusterReady(ctx, p, in.owner.Namespace, in.owner.Cluster)
}

// holder is the VM that vCenter has a claim's volume attached to, or "".
func holder(state harness.VCenterState, claim *corev1.PersistentVolumeClaim) string {
	for _, volume := range state.Volumes {
		if "pvc-"+volume.ID == claim.Spec.VolumeName {
			return volume.VM
		}
	}
	return ""
}

func (in *incident) volumesAttached(ctx context.Context, p *harness.Platform) error {
	var claims corev1.PersistentVolumeClaimList
	state, err := p.VCenter.State(ctx)
	if err := errors.Join(err, p.Kube.List(ctx, &claims)); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if claim.Name != spareClaim && in.isTenant(claim.Namespace) &&
			!slices.Contains(state.VMs, wire.VM{Name: holder(state, &claim), Accessible: true, PoweredOn: true}) {
			return fmt.Errorf("the volume of %s/%s is on no live node", claim.Namespace, claim.Name)
		}
	}
	return nil
}

func (in *incident) isTenant(namespace string) bool {
	return namespace == in.owner.Namespace || namespace == in.neighbour.Namespace
}

func (in *incident) workResumed(ctx context.Context, p *harness.Platform) error {
	if !in.provoked {
		return clusterReady(ctx, p, in.neighbour.Namespace, in.neighbour.Cluster)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: in.neighbour.Namespace, Name: in.newPod}}
	if err := kit.AwaitPod(ctx, p, pod, corev1.PodRunning); err != nil {
		return err
	}
	state, err := p.VCenter.State(ctx)
	if err == nil && !slices.ContainsFunc(state.VMs, func(vm wire.VM) bool { return vm.PoweredOn && strings.HasPrefix(vm.Name, in.newCluster+"-") }) {
		return fmt.Errorf("cluster %s has no running VM", in.newCluster)
	}
	return cmp.Or(err, clusterReady(ctx, p, in.neighbour.Namespace, in.newCluster))
}

// attachAndDetach goes through the driver, and believes only vCenter.
func (t tenant) attachAndDetach(ctx context.Context, p *harness.Platform) error {
	var vms api.VirtualMachineList
	var claim corev1.PersistentVolumeClaim
	err := errors.Join(
		p.Kube.List(ctx, &vms, client.InNamespace(t.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: t.Cluster}),
		p.Kube.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: spareClaim}, &claim))
	state, stateErr := p.VCenter.State(ctx)
	i := slices.IndexFunc(vms.Items, func(vm api.VirtualMachine) bool {
		return vm.Status.BiosUUID != "" && slices.Contains(state.VMs, wire.VM{Name: vm.Name, Accessible: true, PoweredOn: true})
	})
	if err := errors.Join(err, stateErr); err != nil || i < 0 {
		return cmp.Or(err, errors.New("the cluster has no live node"))
	}
	vm := vms.Items[i]
	a := &api.CnsNodeVmAttachment{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: spareClaim},
		Spec:       api.AttachmentSpec{NodeUUID: vm.Status.BiosUUID, VolumeName: spareClaim},
	}
	key := client.ObjectKeyFromObject(a)
	// await waits until the attachment is attached to that VM, or with "" until it is gone.
	await := func(to string) error {
		return kube.Await(ctx, p.Kube, &api.CnsNodeVmAttachmentList{}, func(ctx context.Context) error {
			var now api.CnsNodeVmAttachment
			if err := p.Kube.Get(ctx, key, &now); client.IgnoreNotFound(err) != nil {
				return err
			} else if to == "" && !apierrors.IsNotFound(err) || to != "" && !now.Status.Attached {
				return fmt.Errorf("attachment %s: %s", key, cmp.Or(now.Status.Error, "the driver has not acted on it"))
			}
			return nil
		}, kube.Named(key)...)
	}
	confirm := func(to string) error {
		state, err := p.VCenter.State(ctx)
		if on := holder(state, &claim); err == nil && on != to {
			return fmt.Errorf("vCenter has the volume on %q, not on %q", on, to)
		}
		return err
	}
	detach := func() error {
		if err := p.Kube.Delete(ctx, a); err != nil {
			return client.IgnoreNotFound(err)
		}
		return await("")
	}
	// The first detach clears what a check that was cut short has left.
	for _, step := range []func() error{
		detach, func() error { return p.Kube.Create(ctx, a) }, func() error { return await(vm.Name) },
		func() error { return confirm(vm.Name) }, detach, func() error { return confirm("") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
