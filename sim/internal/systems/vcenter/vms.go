package vcenter

import (
	"context"
	"fmt"
	"path"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

func (v *VCenter) findVM(name string) (reference, error) {
	for _, entity := range v.model.Map().All("VirtualMachine") {
		if v.nameOf(entity.Reference()) == name {
			return entity.Reference(), nil
		}
	}
	return reference{}, fmt.Errorf("no VM is named %q", name)
}

// FirstVM is the name of the first VM, in alphabetical order, that matches a pattern in which * stands for any text.
func (v *VCenter) FirstVM(pattern string) (string, error) {
	for _, vm := range v.State().VMs {
		matches, err := path.Match(pattern, vm.Name)
		if err != nil {
			return "", fmt.Errorf("match VMs with %q: %w", pattern, err)
		}
		if matches {
			return vm.Name, nil
		}
	}
	return "", fmt.Errorf("no VM is named %q", pattern)
}

// Isolate makes a VM inaccessible, as the loss of its datastore would.
func (v *VCenter) Isolate(name string) error {
	vm, err := v.findVM(name)
	if err != nil {
		return err
	}
	v.log.Printf("%s is inaccessible", name)
	v.model.Map().AtomicUpdate(v.context(), v.model.Map().Get(vm), []types.PropertyChange{
		{Name: "runtime.connectionState", Val: types.VirtualMachineConnectionStateInaccessible},
		{Name: "summary.runtime.connectionState", Val: types.VirtualMachineConnectionStateInaccessible},
		{Name: "runtime.powerState", Val: types.VirtualMachinePowerStatePoweredOff},
		{Name: "summary.runtime.powerState", Val: types.VirtualMachinePowerStatePoweredOff},
	})
	v.post("", vm, &types.VmConfigMissingEvent{}, "Configuration file for %s cannot be found", name)
	v.tellWatcher()
	return nil
}

// RunTask starts a task on a VM through an API session, and waits for it.
func (v *VCenter) RunTask(
	ctx context.Context, session *vsphere.Session, name string, start func(*object.VirtualMachine) (*object.Task, error),
) error {
	vm, err := v.findVM(name)
	if err != nil {
		return err
	}
	client, err := session.Client(ctx)
	if err != nil {
		return err
	}
	return vsphere.RunTask(ctx, func(context.Context) (*object.Task, error) { return start(object.NewVirtualMachine(client, vm)) })
}

func (v *VCenter) hasSnapshot(ref reference) (has bool) {
	if vm, ok := v.model.Map().Get(ref).(*simulator.VirtualMachine); ok {
		v.context().WithLock(vm, func() { has = vm.Snapshot != nil && len(vm.Snapshot.RootSnapshotList) > 0 })
	}
	return has
}
