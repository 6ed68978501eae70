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

	mu sync.Mutex
	// volumes maps each volume's id to its VM, or to the zero reference.
	volumes map[string]types.ManagedObjectReference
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
		vcenter:          v, volumes: map[string]types.ManagedObjectReference{}, unregistered: map[string]bool{},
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

// move gives the VM that holds a volume after an operation on vm.
type move func(holder, vm reference) (reference, *types.LocalizedMethodFault)

func (m *volumeManager) attach(holder, vm reference) (reference, *types.LocalizedMethodFault) {
	_, held := m.vcenter.describe(holder)
	if held && holder != vm {
		return holder, failure(&types.ResourceInUse{}, "The resource 'volume' is in use.")
	}
	return vm, nil
}

func (m *volumeManager) detach(holder, vm reference) (reference, *types.LocalizedMethodFault) {
	switch {
	case holder != vm:
		return holder, nil
	case m.vcenter.hasSnapshot(vm):
		return holder, failure(&types.InvalidDeviceSpec{}, lockedBySnapshot)
	}
	return reference{}, nil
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
	switch holder, exists := m.volumes[spec.VolumeId.Id]; {
	case !registered:
		fault = failure(&types.ManagedObjectNotFound{Obj: spec.Vm},
			"The object has already been deleted or has not been completely created")
	case !exists:
		fault = failure(&types.NotFound{}, "The object or item referred to could not be found.")
	case m.unregistered[spec.VolumeId.Id]:
		fault = notRegistered(spec.VolumeId.Id)
	default:
		m.volumes[spec.VolumeId.Id], fault = apply(holder, spec.Vm)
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
	for _, id := range slices.Sorted(maps.Keys(m.volumes)) {
		vm, _ := m.vcenter.describe(m.volumes[id])
		volumes = append(volumes, wire.Volume{ID: id, VM: vm.Name})
	}
	return volumes, m.calls, m.failures
}

// CreateVolume makes a block volume through an API session, and returns its id.
func (v *VCenter) CreateVolume(ctx context.Context, session *vsphere.Session, name string) (id string, err error) {
	spec := cnstypes.CnsVolumeCreateSpec{
		Name: name, VolumeType: string(cnstypes.CnsVolumeTypeBlock),
		Datastores:           []types.ManagedObjectReference{v.model.Map().Any("Datastore").Reference()},
		BackingObjectDetails: &cnstypes.CnsBlockBackingDetails{CnsBackingObjectDetails: cnstypes.CnsBackingObjectDetails{CapacityInMb: 1}},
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
	v.volumes.volumes[id] = types.ManagedObjectReference{}
	return id, nil
}
