package vcenter

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// UploadTemplate puts a template into a library, which it creates if need be.
// vCenter's REST API is not modelled, so a folder of the datacenter stands for a content library.
func (v *VCenter) UploadTemplate(ctx context.Context, session *vsphere.Session, library, name string) error {
	vim, err := session.Client(ctx)
	if err != nil {
		return err
	}
	registry := v.model.Map()
	roots, err := object.NewDatacenter(vim, registry.Any("Datacenter").Reference()).Folders(ctx)
	if err != nil {
		return fmt.Errorf("find the datacenter's folders: %w", err)
	}
	found, err := object.NewSearchIndex(vim).FindChild(ctx, roots.VmFolder, library)
	if err == nil && found == nil {
		found, err = roots.VmFolder.CreateFolder(ctx, library)
	}
	if err != nil {
		return fmt.Errorf("find or create library %s: %w", library, err)
	}
	spec := types.VirtualMachineConfigSpec{
		Name: name, GuestId: string(types.VirtualMachineGuestOsIdentifierVmwarePhoton64Guest),
		Files: &types.VirtualMachineFileInfo{VmPathName: "[" + v.nameOf(registry.Any("Datastore").Reference()) + "]"},
	}
	pool := object.NewResourcePool(vim, registry.Any("ResourcePool").Reference())
	task, err := object.NewFolder(vim, found.Reference()).CreateVM(ctx, spec, pool, nil)
	if err != nil {
		return fmt.Errorf("create template %s: %w", name, err)
	}
	info, err := vsphere.Finish(ctx, task)
	if err != nil {
		return fmt.Errorf("create template %s: %w", name, err)
	}
	return object.NewVirtualMachine(vim, info.Result.(reference)).MarkAsTemplate(ctx)
}
