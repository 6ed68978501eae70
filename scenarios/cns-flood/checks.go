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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func (in *incident) checks() []harness.Check {
	queue := harness.Check{Name: "vCenter's task queue is drained", Run: queueDrained}
	if in.fixedDriver {
		// Each slow retry leaks a slot, and only a needless restart would free those few.
		queue = harness.Check{Name: "vCenter's task queue has room", Run: in.queueHasRoom}
	}
	// A flood that comes back shows at once in the queue and in the call rate, which are cheap to read.
	return []harness.Check{
		{Name: "the CSI controller has its replicas", Run: in.csiRestored},
		{Name: "the Supervisor's other controllers run", Run: controllersRun},
		queue,
		{Name: "CSI's call rate is normal", Run: callRateNormal},
		{Name: "the lost node's Machine is replaced", Run: in.replaced, Costly: true},
		{Name: "every volume in use is attached to a live node", Run: in.volumesAttached, Costly: true},
		{Name: "the affected tenant attaches and detaches a volume", Run: in.owner.AttachAndDetach, Public: true, Costly: true},
		{Name: "the other tenant attaches and detaches a volume", Run: in.neighbour.AttachAndDetach, Public: true, Costly: true},
		{Name: "the stuck pod runs and the stuck cluster is Ready", Run: in.workResumed, Public: true, Costly: true},
	}
}

func (in *incident) csiRestored(ctx context.Context, p *harness.Platform) error {
	d, err := kube.MirroredObject[appsv1.Deployment](ctx, p.Mirror, csiDeployment)
	if d == nil {
		return cmp.Or(err, fmt.Errorf("deployment %s is gone", csiDeployment))
	}
	if *d.Spec.Replicas != in.csiReplicas {
		return fmt.Errorf("it has %d replicas, and had %d", *d.Spec.Replicas, in.csiReplicas)
	}
	return kube.RolledOut(d)
}

func controllersRun(ctx context.Context, p *harness.Platform) error {
	deployments, err := kube.Mirrored[appsv1.Deployment](ctx, p.Mirror)
	if err != nil {
		return err
	}
	for _, namespace := range []string{"vmware-system-capw", "vmware-system-vmop"} {
		i := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.Namespace == namespace })
		if i < 0 || *deployments[i].Spec.Replicas == 0 {
			return kit.Damage("no controller is meant to run in " + namespace)
		}
		if err := kube.RolledOut(deployments[i]); err != nil {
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
		if !state.Runs(m.Name) {
			return fmt.Errorf("machine %s has no running VM", m.Name)
		}
	}
	if len(machines.Items) < in.owner.Nodes {
		return fmt.Errorf("the cluster has %d of its %d machines", len(machines.Items), in.owner.Nodes)
	}
	return in.owner.Ready(ctx, p)
}

func (in *incident) volumesAttached(ctx context.Context, p *harness.Platform) error {
	var claims corev1.PersistentVolumeClaimList
	state, err := p.VCenter.State(ctx)
	if err := errors.Join(err, p.Kube.List(ctx, &claims)); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if claim.Name != kit.SpareClaim && in.isTenant(claim.Namespace) && !state.Runs(kit.Holder(state, &claim)) {
			return fmt.Errorf("the volume of %s/%s is on no live node", claim.Namespace, claim.Name)
		}
	}
	return nil
}

func (in *incident) isTenant(namespace string) bool {
	return namespace == in.owner.Namespace || namespace == in.neighbour.Namespace
}

func (in *incident) workResumed(ctx context.Context, p *harness.Platform) error {
	if !in.provoked.Load() {
		return in.neighbour.Ready(ctx, p)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: in.neighbour.Namespace, Name: in.newPod}}
	if err := kit.AwaitPod(ctx, p, pod, corev1.PodRunning); err != nil {
		return err
	}
	state, err := p.VCenter.State(ctx)
	if err != nil {
		return err
	}
	running := func(vm wire.VM) bool { return vm.PoweredOn && strings.HasPrefix(vm.Name, in.newcomer.Cluster+"-") }
	if !slices.ContainsFunc(state.VMs, running) {
		return fmt.Errorf("cluster %s has no running VM", in.newcomer.Cluster)
	}
	return in.newcomer.Ready(ctx, p)
}
