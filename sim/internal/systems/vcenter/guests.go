package vcenter

import (
	"slices"
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// guests stands for VMware Tools in the nodes' VMs, which run while their VM does. vcsim calls its methods.
type guests struct {
	// addresses has the address of each VM that is one of the cluster's own nodes, by its reference.
	addresses sync.Map
}

func (*guests) Reference() reference                       { return reference{Type: "Guests", Value: "guests"} }
func (*guests) PutObject(*simulator.Context, mo.Reference) {}
func (*guests) RemoveObject(*simulator.Context, reference) {}

// UpdateObject is called under the object's lock, so no reader sees a power state without its guest's.
func (g *guests) UpdateObject(ctx *simulator.Context, object mo.Reference, changes []types.PropertyChange) {
	vm, ok := object.(*mo.VirtualMachine)
	if !ok || !slices.ContainsFunc(changes, func(c types.PropertyChange) bool { return c.Name == "runtime.powerState" }) {
		return
	}
	if vm.Config.GuestId != vsphere.NodeGuest {
		return
	}
	state, status := types.VirtualMachineGuestStateNotRunning, types.VirtualMachineToolsStatusToolsNotRunning
	tools := types.VirtualMachineToolsRunningStatusGuestToolsNotRunning
	var address any
	if vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn {
		state, status = types.VirtualMachineGuestStateRunning, types.VirtualMachineToolsStatusToolsOk
		tools = types.VirtualMachineToolsRunningStatusGuestToolsRunning
		address, _ = g.addresses.Load(vm.Self)
	}
	ctx.Update(vm, []types.PropertyChange{
		{Name: "guest.guestState", Val: string(state)},
		{Name: "guest.toolsStatus", Val: status}, {Name: "summary.guest.toolsStatus", Val: status},
		{Name: "guest.toolsRunningStatus", Val: string(tools)}, {Name: "summary.guest.toolsRunningStatus", Val: string(tools)},
		{Name: "guest.ipAddress", Val: address}, {Name: "summary.guest.ipAddress", Val: address},
	})
}

// asksForMissingAddress reports whether a call reads, or waits for, the address of a running VM that has none.
func (v *VCenter) asksForMissingAddress(method *simulator.Method) bool {
	var filters []types.PropertyFilterSpec
	switch body := method.Body.(type) {
	case *types.RetrieveProperties:
		filters = body.SpecSet
	case *types.RetrievePropertiesEx:
		filters = body.SpecSet
	case *types.CreateFilter:
		filters = append(filters, body.Spec)
	}
	namesAddress := func(spec types.PropertySpec) bool {
		return slices.Contains(spec.PathSet, "guest.ipAddress") || slices.Contains(spec.PathSet, "summary.guest.ipAddress")
	}
	lacksAddress := func(spec types.ObjectSpec) bool {
		vm, _ := v.describe(spec.Obj)
		_, known := v.guests.addresses.Load(spec.Obj)
		return vm.PoweredOn && !known
	}
	return slices.ContainsFunc(filters, func(filter types.PropertyFilterSpec) bool {
		return slices.ContainsFunc(filter.PropSet, namesAddress) && slices.ContainsFunc(filter.ObjectSet, lacksAddress)
	})
}
