package vcenter

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/object"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// UploadTemplate puts a template into a library, which it creates if need be.
// vCenter's REST API is not modelled, so a folder of the datacenter stands for a content library.
func (v *VCenter) UploadTemplate(ctx context.Context, session *vsphere.Session, library, name string) error {
	template, err := v.createVM(ctx, session, library, name, "")
	if err != nil {
		return err
	}
	return template.MarkAsTemplate(ctx)
}

// CreateNode makes the VM of one of the cluster's own nodes, and powers it on.
func (v *VCenter) CreateNode(ctx context.Context, session *vsphere.Session, folder, name, uuid, address string) error {
	vm, err := v.createVM(ctx, session, folder, name, uuid)
	if err != nil {
		return err
	}
	v.guests.addresses.Store(vm.Reference(), address)
	return vsphere.RunTask(ctx, vm.PowerOn)
}

// createVM also makes the folder, if the datacenter has none of that name.
func (v *VCenter) createVM(ctx context.Context, session *vsphere.Session, folder, name, uuid string) (*object.VirtualMachine, error) {
	vim, err := session.Client(ctx)
	if err != nil {
		return nil, err
	}
	registry := v.model.Map()
	roots, err := object.NewDatacenter(vim, registry.Any("Datacenter").Reference()).Folders(ctx)
	if err != nil {
		return nil, fmt.Errorf("find the datacenter's folders: %w", err)
	}
	found, err := object.NewSearchIndex(vim).FindChild(ctx, roots.VmFolder, folder)
	if err == nil && found == nil {
		found, err = roots.VmFolder.CreateFolder(ctx, folder)
	}
	if err != nil {
		return nil, fmt.Errorf("find or create folder %s: %w", folder, err)
	}
	spec := vsphere.NodeSpec(name, uuid, v.nameOf(registry.Any("Datastore").Reference()))
	pool := object.NewResourcePool(vim, registry.Any("ResourcePool").Reference())
	task, err := object.NewFolder(vim, found.Reference()).CreateVM(ctx, spec, pool, nil)
	if err != nil {
		return nil, fmt.Errorf("create VM %s: %w", name, err)
	}
	info, err := vsphere.Finish(ctx, task)
	if err != nil {
		return nil, fmt.Errorf("create VM %s: %w", name, err)
	}
	return object.NewVirtualMachine(vim, info.Result.(reference)), nil
}
