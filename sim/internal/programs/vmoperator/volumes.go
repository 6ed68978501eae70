package vmoperator

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

// volumes places the guests' claims on VMs, and keeps one attachment for each volume that a VM lists.
func (o *operator) volumes(ctx context.Context, namespace string, vms []api.VirtualMachine) error {
	var claims corev1.PersistentVolumeClaimList
	var attachments api.CnsNodeVmAttachmentList
	if err := o.kube.List(ctx, &claims, client.InNamespace(namespace), client.HasLabels{clusterv1.ClusterNameLabel}); err != nil {
		return err
	}
	if err := o.kube.List(ctx, &attachments, client.InNamespace(namespace)); err != nil {
		return err
	}
	for _, vm := range place(claims.Items, vms, attachments.Items) {
		if err := o.kube.Update(ctx, vm); err != nil {
			return err
		}
	}
	wanted := map[string]bool{}
	for _, vm := range vms {
		for _, volume := range vm.Spec.Volumes {
			name := vm.Name + "-" + volume.Name
			wanted[name] = true
			if slices.ContainsFunc(attachments.Items, func(a api.CnsNodeVmAttachment) bool { return a.Name == name }) {
				continue
			}
			err := o.kube.Create(ctx, &api.CnsNodeVmAttachment{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: []metav1.OwnerReference{
					*metav1.NewControllerRef(&vm, api.VMOperator.WithKind("VirtualMachine")),
				}},
				Spec: api.AttachmentSpec{NodeUUID: vm.Status.BiosUUID, VolumeName: volume.Name},
			})
			if client.IgnoreAlreadyExists(err) != nil {
				return err
			}
		}
	}
	for _, a := range attachments.Items {
		if metav1.GetControllerOf(&a) != nil && !wanted[a.Name] && a.DeletionTimestamp == nil {
			if err := o.kube.Delete(ctx, &a); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// place is the guest cluster's part. A node that is lost gives up its volumes, and a
// volume goes to the least loaded node once it is attached nowhere. It returns the VMs that it changed.
func place(
	claims []corev1.PersistentVolumeClaim, vms []api.VirtualMachine, attachments []api.CnsNodeVmAttachment,
) (changed []*api.VirtualMachine) {
	touch := func(vm *api.VirtualMachine) {
		if !slices.Contains(changed, vm) {
			changed = append(changed, vm)
		}
	}
	usable := func(vm *api.VirtualMachine) bool {
		return vm.Connected() && vm.Status.BiosUUID != "" && vm.DeletionTimestamp == nil
	}
	placed := map[string]bool{}
	for _, a := range attachments {
		placed[a.Spec.VolumeName] = true
	}
	for i := range vms {
		vm := &vms[i]
		for _, volume := range vm.Spec.Volumes {
			placed[volume.Name] = true
		}
		if !usable(vm) && len(vm.Spec.Volumes) > 0 {
			vm.Spec.Volumes = nil
			touch(vm)
		}
		if release(vm, vms, attachments) {
			touch(vm)
		}
	}
	slices.SortFunc(claims, func(a, b corev1.PersistentVolumeClaim) int { return strings.Compare(a.Name, b.Name) })
	for _, claim := range claims {
		var best *api.VirtualMachine
		for i := range vms {
			vm := &vms[i]
			if usable(vm) && vm.Status.PowerState != api.PoweredOff &&
				vm.Labels[clusterv1.ClusterNameLabel] == claim.Labels[clusterv1.ClusterNameLabel] &&
				(best == nil || len(vm.Spec.Volumes) < len(best.Spec.Volumes)) {
				best = vm
			}
		}
		if best != nil && !placed[claim.Name] {
			best.Spec.Volumes = append(best.Spec.Volumes, api.Volume{Name: claim.Name})
			touch(best)
		}
	}
	return changed
}

// release has a node give up the attached volumes that another node is waiting for, and reports whether there were any.
// That takes a kubelet to unmount them, so a node that is powered off keeps them.
func release(vm *api.VirtualMachine, vms []api.VirtualMachine, attachments []api.CnsNodeVmAttachment) bool {
	if vm.Status.PowerState != api.PoweredOn {
		return false
	}
	before := len(vm.Spec.Volumes)
	for _, a := range attachments {
		claim := a.Spec.VolumeName
		held := a.Status.Attached && a.Spec.NodeUUID == vm.Status.BiosUUID
		wanted := slices.ContainsFunc(vms, func(other api.VirtualMachine) bool {
			return other.Name != vm.Name && other.Status.PowerState == api.PoweredOn && other.Lists(claim)
		})
		if held && wanted {
			vm.Spec.Volumes = slices.DeleteFunc(vm.Spec.Volumes, func(volume api.Volume) bool { return volume.Name == claim })
		}
	}
	return len(vm.Spec.Volumes) < before
}
