package vsphere

import "github.com/vmware/govmomi/vim25/types"

// ControllerKey is that of a node's SCSI controller.
const ControllerKey = 1000

// A node's VM has the size that a simulated kubelet reports by default.
const nodeCPUs, nodeMemoryMB = 16, 64 << 10

// NodeGuest is the operating system of a node's VM.
const NodeGuest = string(types.VirtualMachineGuestOsIdentifierVmwarePhoton64Guest)

// NodeSpec is a node's VM, with its boot disk and the controller that its volumes are attached to.
func NodeSpec(name, uuid, datastore string) types.VirtualMachineConfigSpec {
	controller := &types.ParaVirtualSCSIController{}
	controller.Key, controller.ScsiCtlrUnitNumber, controller.SharedBus = ControllerKey, 7, types.VirtualSCSISharingNoSharing
	backing := &types.VirtualDiskFlatVer2BackingInfo{DiskMode: string(types.VirtualDiskModePersistent), ThinProvisioned: new(true)}
	backing.FileName = "[" + datastore + "]"
	boot := &types.VirtualDisk{
		VirtualDevice: types.VirtualDevice{Key: 2000, ControllerKey: ControllerKey, UnitNumber: new(int32(0)), Backing: backing},
		CapacityInKB:  20 << 20,
	}
	const add = types.VirtualDeviceConfigSpecOperationAdd
	return types.VirtualMachineConfigSpec{
		Name: name, Uuid: uuid, GuestId: NodeGuest, NumCPUs: nodeCPUs, MemoryMB: nodeMemoryMB,
		Files: &types.VirtualMachineFileInfo{VmPathName: "[" + datastore + "]"},
		DeviceChange: []types.BaseVirtualDeviceConfigSpec{
			&types.VirtualDeviceConfigSpec{Operation: add, Device: controller},
			&types.VirtualDeviceConfigSpec{Operation: add, Device: boot, FileOperation: types.VirtualDeviceConfigSpecFileOperationCreate},
		},
	}
}
