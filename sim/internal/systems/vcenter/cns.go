package vcenter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/cns/methods"
	cnssim "github.com/vmware/govmomi/cns/simulator"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// keptTasks is more than vcsim's history refers to. It would keep every task for ever.
const keptTasks = 1200

// volumeManager replaces vcsim's attach and detach, which ignore the VM's state.
type volumeManager struct {
	*cnssim.CnsVolumeManager
	vcenter *VCenter
	// byFile has each volume's id by its disk's path. It is read under a VM's lock, which comes after mu.
	byFile sync.Map

	mu sync.Mutex
	// volumes has each volume's disk by its id.
	volumes map[string]volumeDisk
	// unregistered has the volumes whose disk exists, and which CNS has been told to forget.
	unregistered     map[string]bool
	lastUnregistered time.Time

	tasks           []types.ManagedObjectReference
	calls, failures int
}

func (v *VCenter) newCNS() *simulator.Registry {
	registry := cnssim.New()
	v.volumes = &volumeManager{
		CnsVolumeManager: registry.Get(cns.CnsVolumeManagerInstance).(*cnssim.CnsVolumeManager),
		vcenter:          v, volumes: map[string]volumeDisk{}, unregistered: map[string]bool{},
	}
	registry.Put(v.volumes)
	return registry
}

// CnsAttachVolume is called by vcsim, by name.
func (m *volumeManager) CnsAttachVolume(ctx *simulator.Context, req *cnstypes.CnsAttachVolume) soap.HasFault {
	task := m.run(ctx, attachTask, req.AttachSpecs, m.attach)
	return &methods.CnsAttachVolumeBody{Res: &cnstypes.CnsAttachVolumeResponse{Returnval: task}}
}

// CnsDetachVolume is called by vcsim, by name.
func (m *volumeManager) CnsDetachVolume(ctx *simulator.Context, req *cnstypes.CnsDetachVolume) soap.HasFault {
	task := m.run(ctx, "CnsDetachVolume", req.DetachSpecs, m.detach)
	return &methods.CnsDetachVolumeBody{Res: &cnstypes.CnsDetachVolumeResponse{Returnval: task}}
}

const attachTask = "CnsAttachVolume"

// A snapshot locks a disk to its VM: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/478
const lockedBySnapshot = "Invalid configuration for device '0'."

type reference = types.ManagedObjectReference

// move attaches a volume to a VM, or detaches it. It is called under m.mu.
type move func(id string, vm reference) *types.LocalizedMethodFault

func inUse() *types.LocalizedMethodFault {
	return failure(&types.ResourceInUse{}, "The resource 'volume' is in use.")
}

func (m *volumeManager) attach(id string, vm reference) *types.LocalizedMethodFault {
	holder, held := m.holders()[id]
	if !held {
		m.plug(vm, id)
		m.vcenter.post(cnsUser, vm, &types.TaskEvent{}, "Task: Attach a virtual disk, volume %s", id)
	} else if holder != vm {
		return inUse()
	}
	return nil
}

func (m *volumeManager) detach(id string, vm reference) *types.LocalizedMethodFault {
	switch {
	case m.holders()[id] != vm:
	case m.vcenter.hasSnapshot(vm):
		return failure(&types.InvalidDeviceSpec{}, lockedBySnapshot)
	default:
		m.unplug(vm, id)
		m.vcenter.post(cnsUser, vm, &types.TaskEvent{}, "Task: Detach a virtual disk, volume %s", id)
	}
	return nil
}

// run starts a task that succeeds, with any fault inside its result, as real CNS does.
func (m *volumeManager) run(ctx *simulator.Context, name string, specs []cnstypes.CnsVolumeAttachDetachSpec, apply move) reference {
	failed := false
	batch := &cnstypes.CnsVolumeOperationBatchResult{}
	for _, spec := range specs {
		result := cnstypes.CnsVolumeOperationResult{VolumeId: spec.VolumeId, Fault: m.operate(name, spec, apply)}
		if result.Fault != nil {
			failed = true
			m.vcenter.cnsLog.write("error", "CnsTask", name+" failed for volume "+spec.VolumeId.Id+": "+result.Fault.LocalizedMessage)
		}
		if name == attachTask {
			batch.VolumeResults = append(batch.VolumeResults, &cnstypes.CnsVolumeAttachResult{
				CnsVolumeOperationResult: result, DiskUUID: strings.ReplaceAll(spec.VolumeId.Id, "-", ""),
			})
		} else {
			batch.VolumeResults = append(batch.VolumeResults, &result)
		}
	}
	task := simulator.CreateTask(m, name, func(*simulator.Task) (types.AnyType, types.BaseMethodFault) { return batch, nil })
	if failed {
		hide(task)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	task.Info.ActivationId = fmt.Sprintf("%08x", 0x5e1a0000+m.calls)
	vim := ctx.For(vim25.Path)
	m.tasks = append(m.tasks, task.Run(vim))
	if len(m.tasks) > keptTasks {
		vim.Map.Remove(ctx.For(vim25.Path), m.tasks[0])
		m.tasks = m.tasks[1:]
	}
	return m.tasks[len(m.tasks)-1]
}

func (m *volumeManager) operate(name string, spec cnstypes.CnsVolumeAttachDetachSpec, apply move) *types.LocalizedMethodFault {
	// What CNS asks of vpxd is a task of the VM's.
	vmTask := "DetachDisk_Task"
	if name == attachTask {
		vmTask = "AttachDisk_Task"
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	slot, ok := m.vcenter.queue.take()
	if !ok {
		m.failures++
		m.vcenter.tasks.fail(vmTask, spec.Vm, overloadedFault())
		reason := "ServerFaultCode: " + overloadedMessage
		return failure(&cnstypes.CnsFault{Reason: reason}, "CNSFault - "+reason)
	}
	vm, registered := m.vcenter.describe(spec.Vm)
	if registered && !vm.Accessible {
		m.failures++
		slot.abandon()
		m.vcenter.tasks.stall(vmTask, spec.Vm)
		return failure(&types.InvalidState{}, invalidState)
	}
	defer slot.release()
	var fault *types.LocalizedMethodFault
	switch _, exists := m.volumes[spec.VolumeId.Id]; {
	case !registered:
		fault = failure(&types.ManagedObjectNotFound{Obj: spec.Vm},
			"The object has already been deleted or has not been completely created")
	case !exists:
		fault = failure(&types.NotFound{}, notFound)
	case m.unregistered[spec.VolumeId.Id]:
		fault = notRegistered(spec.VolumeId.Id)
	default:
		fault = apply(spec.VolumeId.Id, spec.Vm)
	}
	if fault != nil {
		m.failures++
		m.vcenter.tasks.fail(vmTask, spec.Vm, fault)
	}
	return fault
}

func overloadedFault() *types.LocalizedMethodFault {
	return failure(&types.SystemError{Reason: overloaded}, overloadedMessage)
}

func failure(fault types.BaseMethodFault, message string) *types.LocalizedMethodFault {
	return &types.LocalizedMethodFault{Fault: fault, LocalizedMessage: message}
}

func (m *volumeManager) snapshot() (volumes []wire.Volume, calls, failures int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	holders := m.holders()
	for _, id := range slices.Sorted(maps.Keys(m.volumes)) {
		vm, _ := m.vcenter.describe(holders[id])
		volumes = append(volumes, wire.Volume{ID: id, VM: vm.Name})
	}
	return volumes, m.calls, m.failures
}

// CreateVolume makes a block volume through an API session, and returns its id.
func (v *VCenter) CreateVolume(ctx context.Context, session *vsphere.Session, name string) (id string, err error) {
	spec := cnstypes.CnsVolumeCreateSpec{
		Name: name, VolumeType: string(cnstypes.CnsVolumeTypeBlock),
		Datastores:           []types.ManagedObjectReference{v.model.Map().Any("Datastore").Reference()},
		BackingObjectDetails: &cnstypes.CnsBlockBackingDetails{CnsBackingObjectDetails: cnstypes.CnsBackingObjectDetails{CapacityInMb: volumeMB}},
	}
	result, err := session.CNS(ctx, func(c *cns.Client) (*object.Task, error) {
		return c.CreateVolume(ctx, []cnstypes.CnsVolumeCreateSpec{spec})
	})
	if err != nil {
		return "", err
	}
	id = result.GetCnsVolumeOperationResult().VolumeId.Id
	v.volumes.mu.Lock()
	defer v.volumes.mu.Unlock()
	v.volumes.withCatalog(id, func(disk *simulator.VStorageObject) {
		backing := disk.Config.Backing.(*types.BaseConfigInfoDiskFileBackingInfo)
		v.volumes.volumes[id] = volumeDisk{backing.FilePath, backing.Datastore}
		v.volumes.byFile.Store(backing.FilePath, id)
	})
	return id, nil
}
