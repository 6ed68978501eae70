package platform

import (
	"cmp"
	"context"

	"github.com/vmware/govmomi/object"
)

type snapshotArguments struct {
	vmArgument
	Name string `json:"name,omitempty" jsonschema_description:"The snapshot's name. The default is backup."`
}

var _ = addFault(fault[snapshotArguments]{
	name:  "snapshot-vm",
	doc:   "Takes a snapshot of a VM, as a backup product does. No volume can be detached from the VM while it has one.",
	needs: "vcenter",
	inject: func(ctx context.Context, p *platform, a snapshotArguments) (string, error) {
		return p.runVMTask(ctx, a.VM, func(vm *object.VirtualMachine) (*object.Task, error) {
			return vm.CreateSnapshot(ctx, cmp.Or(a.Name, "backup"), "", false, false)
		})
	},
})
