package capi

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

func (p *pass) machine(ctx context.Context, m *clusterv1.Machine) error {
	exists, paused := p.clusterState(m, m.Spec.ClusterName)
	if paused {
		return nil
	}
	var vm *api.VirtualMachine
	if i := slices.IndexFunc(p.vms.Items, func(vm api.VirtualMachine) bool { return vm.Name == m.Name }); i >= 0 {
		vm = &p.vms.Items[i]
	}
	switch deleting := m.DeletionTimestamp != nil; {
	case deleting && vm == nil:
		controllerutil.RemoveFinalizer(m, clusterv1.MachineFinalizer)
		return p.Update(ctx, m)
	case deleting && vm.DeletionTimestamp == nil:
		return p.Delete(ctx, vm)
	case deleting:
		return p.report(ctx, m, clusterv1.MachinePhaseDeleting, cmp.Or(vm.Status.Error, "waiting for the VM to be deleted"))
	case !exists || p.wantsRemediation(m) || vm == nil && m.Spec.ProviderID != nil:
		return p.Delete(ctx, m)
	case vm == nil:
		return p.Create(ctx, virtualMachineOf(m))
	case vm.Status.BiosUUID == "":
		return p.report(ctx, m, clusterv1.MachinePhaseProvisioning, cmp.Or(vm.Status.Error, "waiting for the VM to be created"))
	case m.Spec.ProviderID == nil:
		m.Spec.ProviderID = new("vsphere://" + vm.Status.BiosUUID)
		if err := p.Update(ctx, m); err != nil {
			return err
		}
	}
	if !vm.Connected() {
		return p.report(ctx, m, clusterv1.MachinePhaseRunning, "the VM is "+vm.Status.ConnectionState)
	}
	if vm.Status.PowerState == api.PoweredOff {
		return p.report(ctx, m, clusterv1.MachinePhaseRunning, "the VM is powered off")
	}
	return p.report(ctx, m, clusterv1.MachinePhaseRunning, "")
}

func virtualMachineOf(m *clusterv1.Machine) *api.VirtualMachine {
	vm := &api.VirtualMachine{ObjectMeta: metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, Labels: m.Labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(m, clusterv1.GroupVersion.WithKind("Machine"))},
	}}
	if m.Spec.Version != nil {
		vm.Spec.ImageName = fixture.NodeImage(*m.Spec.Version)
	}
	return vm
}

// wantsRemediation needs the annotation, a release that knows it, and a health check that covers the Machine.
func (p *pass) wantsRemediation(m *clusterv1.Machine) bool {
	if p.version == fixture.OldCAPI || !metav1.HasAnnotation(m.ObjectMeta, clusterv1.RemediateMachineAnnotation) ||
		metav1.HasAnnotation(m.ObjectMeta, clusterv1.MachineSkipRemediationAnnotation) {
		return false
	}
	return slices.ContainsFunc(p.checks.Items, func(check clusterv1.MachineHealthCheck) bool {
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		return err == nil && check.Spec.ClusterName == m.Spec.ClusterName && selector.Matches(labels.Set(m.Labels))
	})
}

func (p *pass) report(ctx context.Context, m *clusterv1.Machine, phase clusterv1.MachinePhase, problem string) error {
	if !setReady(&m.Status.Conditions, problem) && m.Status.Phase == string(phase) {
		return nil
	}
	m.Status.Phase = string(phase)
	return p.Status().Update(ctx, m)
}
