package platform

import (
	"context"

	"github.com/vmware/govmomi/object"
)

var _ = addFault(fault[vmArgument]{
	name:  "power-off-vm",
	doc:   "Powers a VM off. It keeps its volumes.",
	needs: "vcenter",
	inject: func(ctx context.Context, p *platform, a vmArgument) (string, error) {
		return p.runVMTask(ctx, a.VM, func(vm *object.VirtualMachine) (*object.Task, error) {
			return vm.PowerOff(ctx)
		})
	},
})
