package kit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

// List reads the objects that belong to the tenant's cluster.
func (t Tenant) List(ctx context.Context, p *harness.Platform, list client.ObjectList) error {
	return p.Kube.List(ctx, list, client.InNamespace(t.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: t.Cluster})
}

// MoveVolumes has another running node ask for the volumes of the first node that has any, as when its pods are rescheduled.
func (t Tenant) MoveVolumes(ctx context.Context, p *harness.Platform) error {
	state, err := p.VCenter.State(ctx)
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var vms api.VirtualMachineList
		if err := t.List(ctx, p, &vms); err != nil {
			return fmt.Errorf("list the nodes of cluster %s: %w", t.Cluster, err)
		}
		from := slices.IndexFunc(vms.Items, func(vm api.VirtualMachine) bool { return len(vm.Spec.Volumes) > 0 })
		if from < 0 {
			return fmt.Errorf("no node of cluster %s has a volume", t.Cluster)
		}
		for i, to := range vms.Items {
			if i != from && state.Runs(to.Name) {
				to.Spec.Volumes = append(to.Spec.Volumes, vms.Items[from].Spec.Volumes...)
				return p.Kube.Update(ctx, &to)
			}
		}
		return fmt.Errorf("cluster %s has no other node that runs", t.Cluster)
	})
}

// VolumesAttached checks that each volume in use is on the running node that wants it. Of where it is, it believes only vCenter.
func (t Tenant) VolumesAttached(ctx context.Context, p *harness.Platform) error {
	var vms api.VirtualMachineList
	var claims corev1.PersistentVolumeClaimList
	if err := errors.Join(t.List(ctx, p, &vms), t.List(ctx, p, &claims)); err != nil {
		return fmt.Errorf("list the nodes and claims of cluster %s: %w", t.Cluster, err)
	}
	state, err := p.VCenter.State(ctx)
	if err != nil {
		return err
	}
	for _, claim := range claims.Items {
		holder := Holder(state, &claim)
		wanted := false
		for _, vm := range vms.Items {
			if !state.Runs(vm.Name) || !vm.Lists(claim.Name) {
				continue
			}
			if vm.Name != holder {
				return fmt.Errorf("node %s is waiting for volume %s", vm.Name, claim.Name)
			}
			wanted = true
		}
		if !wanted {
			return fmt.Errorf("no running node has volume %s", claim.Name)
		}
	}
	return nil
}

// VolumesRegistered checks that CNS knows every volume of every cluster, and has forgotten none for a time.
func VolumesRegistered(atLeast time.Duration) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		state, err := p.VCenter.State(ctx)
		if err != nil {
			return err
		}
		if len(state.Unregistered) > 0 {
			return fmt.Errorf("CNS does not know volume %s", state.Unregistered[0])
		}
		if time.Since(state.LastUnregistered) < atLeast {
			return fmt.Errorf("a volume was unregistered less than %s ago", atLeast)
		}
		return nil
	}
}
