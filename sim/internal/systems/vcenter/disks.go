package vcenter

import (
	"fmt"
	"slices"

	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
	vslmtypes "github.com/vmware/govmomi/vslm/types"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// A volume is attached to the VM that has a device for its file. vcsim's own calls to attach a disk add no device.

// volumeDisk is the first-class disk of a volume.
type volumeDisk struct {
	file      string
	datastore reference
}

const volumeMB = 1024

func fileOf(device types.BaseVirtualDevice) string {
	if disk, ok := device.(*types.VirtualDisk); ok {
		if backing, ok := disk.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
			return backing.GetVirtualDeviceFileBackingInfo().FileName
		}
	}
	return ""
}

// volumeOf is the id of the volume that a device stands for, or empty.
func (m *volumeManager) volumeOf(device types.BaseVirtualDevice) (id string) {
	if found, ok := m.byFile.Load(fileOf(device)); ok {
		return found.(string)
	}
	return ""
}

// holders has the VM of each volume that is attached.
func (m *volumeManager) holders() map[string]reference {
	holders := map[string]reference{}
	for _, entity := range m.vcenter.model.Map().All("VirtualMachine") {
		vm := entity.(*simulator.VirtualMachine)
		m.vcenter.context().WithLock(vm, func() {
			for _, device := range vm.Config.Hardware.Device {
				if id := m.volumeOf(device); id != "" {
					holders[id] = vm.Self
				}
			}
		})
	}
	return holders
}

// changeDevices replaces a VM's devices, and keeps the count of its disks right.
func (m *volumeManager) changeDevices(ref reference, change func(object.VirtualDeviceList) object.VirtualDeviceList) {
	vm, ok := m.vcenter.model.Map().Get(ref).(*simulator.VirtualMachine)
	if !ok {
		return
	}
	ctx := m.vcenter.context()
	ctx.WithLock(vm, func() {
		devices := change(slices.Clone(vm.Config.Hardware.Device))
		ctx.Update(vm, []types.PropertyChange{
			{Name: "config.hardware.device", Val: []types.BaseVirtualDevice(devices)},
			{Name: "summary.config.numVirtualDisks", Val: int32(len(devices.SelectByType(&types.VirtualDisk{})))},
		})
	})
}

// plug gives a VM a volume's disk, in the first free place of its SCSI controller. The caller holds m.mu.
func (m *volumeManager) plug(vm reference, id string) {
	const ownUnit, firstDiskKey = 7, 2000
	disk := m.volumes[id]
	m.changeDevices(vm, func(devices object.VirtualDeviceList) object.VirtualDeviceList {
		unit := int32(0)
		for unit == ownUnit || devices.FindByKey(firstDiskKey+unit) != nil {
			unit++
		}
		label := fmt.Sprint("Hard disk ", len(devices.SelectByType(&types.VirtualDisk{}))+1)
		backing := &types.VirtualDiskFlatVer2BackingInfo{DiskMode: string(types.VirtualDiskModePersistent), ThinProvisioned: new(true), Uuid: id}
		backing.FileName, backing.Datastore = disk.file, &disk.datastore
		return append(devices, &types.VirtualDisk{
			VirtualDevice: types.VirtualDevice{
				Key: firstDiskKey + unit, ControllerKey: vsphere.ControllerKey, UnitNumber: &unit, Backing: backing,
				DeviceInfo: &types.Description{Label: label, Summary: "1,048,576 KB"},
			},
			CapacityInKB: volumeMB << 10, CapacityInBytes: volumeMB << 20, VDiskId: &types.ID{Id: id},
		})
	})
	m.noteConsumer(id, vm)
}

// unplug takes a volume's disk from a VM, and keeps its files. The caller holds m.mu.
func (m *volumeManager) unplug(vm reference, id string) {
	m.changeDevices(vm, func(devices object.VirtualDeviceList) object.VirtualDeviceList {
		return slices.DeleteFunc(devices, func(device types.BaseVirtualDevice) bool { return m.volumeOf(device) == id })
	})
	m.noteConsumer(id, reference{})
}

// noteConsumer shows the VM in govc disk.ls, and keeps vcsim from deleting a disk that is attached.
func (m *volumeManager) noteConsumer(id string, holder reference) {
	var consumers []types.ID
	if vm, ok := m.vcenter.model.Map().Get(holder).(*simulator.VirtualMachine); ok {
		m.vcenter.context().WithLock(vm, func() { consumers = []types.ID{{Id: vm.Config.Uuid}} })
	}
	m.withCatalog(id, func(disk *simulator.VStorageObject) { disk.Config.ConsumerId = consumers })
}

func (m *volumeManager) withCatalog(id string, use func(*simulator.VStorageObject)) {
	catalog := m.vcenter.model.Map().VStorageObjectManager()
	m.vcenter.context().WithLock(catalog, func() {
		for _, disks := range catalog.Catalog() {
			if disk := disks[types.ID{Id: id}]; disk != nil {
				use(disk)
			}
		}
	})
}

// diskCall is what a call does to volumes, in whichever of vCenter's APIs it is made.
type diskCall struct {
	vm reference
	// The lists have the volumes' ids. A disk that is removed with its files is both detached and destroyed.
	attach, detach, destroy []string
}

func (m *volumeManager) readCall(method *simulator.Method) (call diskCall) {
	switch body := method.Body.(type) {
	case *types.AttachDisk_Task:
		return diskCall{vm: body.This, attach: []string{body.DiskId.Id}}
	case *vslmtypes.VslmAttachDisk_Task:
		return diskCall{vm: body.Vm, attach: []string{body.Id.Id}}
	case *types.DetachDisk_Task:
		return diskCall{vm: body.This, detach: []string{body.DiskId.Id}}
	case *types.DeleteVStorageObject_Task:
		return diskCall{destroy: []string{body.Id.Id}}
	case *vslmtypes.VslmDeleteVStorageObject_Task:
		return diskCall{destroy: []string{body.Id.Id}}
	case *cnstypes.CnsDeleteVolume:
		for _, id := range body.VolumeIds {
			call.destroy = append(call.destroy, id.Id)
		}
	case *cnstypes.CnsAttachVolume:
		for _, spec := range body.AttachSpecs {
			call.vm, call.attach = spec.Vm, append(call.attach, spec.VolumeId.Id)
		}
	case *cnstypes.CnsDetachVolume:
		for _, spec := range body.DetachSpecs {
			call.vm, call.detach = spec.Vm, append(call.detach, spec.VolumeId.Id)
		}
	case *types.ReconfigVM_Task:
		call.vm = body.This
		for _, change := range body.Spec.DeviceChange {
			call.add(change.GetVirtualDeviceConfigSpec(), m)
		}
	}
	return call
}

func (call *diskCall) isEmpty() bool { return len(call.attach)+len(call.detach)+len(call.destroy) == 0 }

func (call *diskCall) add(change *types.VirtualDeviceConfigSpec, m *volumeManager) {
	id := m.volumeOf(change.Device)
	switch {
	case id == "":
	case change.Operation == types.VirtualDeviceConfigSpecOperationAdd:
		call.attach = append(call.attach, id)
	case change.Operation == types.VirtualDeviceConfigSpecOperationRemove:
		call.detach = append(call.detach, id)
		if change.FileOperation == types.VirtualDeviceConfigSpecFileOperationDestroy {
			call.destroy = append(call.destroy, id)
		}
	}
}

// refusal is the fault of a call that goes around CNS, as govc disk.detach and device.remove do. It is nil if there is none.
func (m *volumeManager) refusal(call diskCall) *types.LocalizedMethodFault {
	if call.isEmpty() {
		return nil
	}
	holders := m.holders()
	for _, id := range slices.Concat(call.attach, call.destroy) {
		if holder, held := holders[id]; held && holder != call.vm {
			return inUse()
		}
	}
	for _, id := range call.detach {
		if holders[id] != call.vm {
			return failure(&types.NotFound{}, notFound)
		}
		if m.vcenter.hasSnapshot(call.vm) {
			return failure(&types.InvalidDeviceSpec{}, lockedBySnapshot)
		}
	}
	return nil
}

// follow completes such a call, which vcsim has accepted.
func (m *volumeManager) follow(call diskCall) {
	if call.isEmpty() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	holders := m.holders()
	for _, id := range call.attach {
		if _, exists := m.volumes[id]; exists && holders[id] != call.vm {
			m.plug(call.vm, id)
		}
	}
	for _, id := range call.detach {
		m.unplug(call.vm, id)
	}
	for _, id := range call.destroy {
		delete(m.volumes, id)
		delete(m.unregistered, id)
	}
}

// release detaches the volumes of a VM that is about to leave the inventory. CNS marks its disks to outlive their VM.
func (m *volumeManager) release(vm reference) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, holder := range m.holders() {
		if holder == vm {
			m.unplug(vm, id)
		}
	}
}
