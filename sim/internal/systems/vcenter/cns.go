package vcenter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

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
	volumes         map[string]types.ManagedObjectReference
	tasks           []types.ManagedObjectReference
	calls, failures int
}

func (v *VCenter) newCNS() *simulator.Registry {
	registry := cnssim.New()
	v.volumes = &volumeManager{
		CnsVolumeManager: registry.Get(cns.CnsVolumeManagerInstance).(*cnssim.CnsVolumeManager),
		vcenter:          v, volumes: map[string]types.ManagedObjectReference{},
	}
	registry.Put(v.volumes)
	return registry
}

// CnsAttachVolume is called by vcsim, by name.
func (m *volumeManager) CnsAttachVolume(ctx *simulator.Context, req *cnstypes.CnsAttachVolume) soap.HasFault {
	task := m.run(ctx, "CnsAttachVolume", req.AttachSpecs, func(holder, vm types.ManagedObjectReference) (types.ManagedObjectReference, *types.LocalizedMethodFault) {
		if _, held := m.vcenter.describe(holder); held && holder != vm {
			return holder, failure(&types.ResourceInUse{}, "The resource 'volume' is in use.")
		}
		return vm, nil
	})
	return &methods.CnsAttachVolumeBody{Res: &cnstypes.CnsAttachVolumeResponse{Returnval: task}}
}

// CnsDetachVolume is called by vcsim, by name.
func (m *volumeManager) CnsDetachVolume(ctx *simulator.Context, req *cnstypes.CnsDetachVolume) soap.HasFault {
	task := m.run(ctx, "CnsDetachVolume", req.DetachSpecs, func(holder, vm types.ManagedObjectReference) (types.ManagedObjectReference, *types.LocalizedMethodFault) {
		if holder == vm {
			return types.ManagedObjectReference{}, nil
		}
		return holder, nil
	})
	return &methods.CnsDetachVolumeBody{Res: &cnstypes.CnsDetachVolumeResponse{Returnval: task}}
}

// CnsDeleteVolume is called by vcsim, by name.
func (m *volumeManager) CnsDeleteVolume(ctx *simulator.Context, req *cnstypes.CnsDeleteVolume) soap.HasFault {
	m.mu.Lock()
	for _, id := range req.VolumeIds {
		delete(m.volumes, id.Id)
	}
	m.mu.Unlock()
	return m.CnsVolumeManager.CnsDeleteVolume(ctx, req)
}

// move gives the VM that holds a volume after an operation on vm.
type move func(holder, vm types.ManagedObjectReference) (types.ManagedObjectReference, *types.LocalizedMethodFault)

// run starts a task that succeeds, with any fault inside its result, as real CNS does.
func (m *volumeManager) run(ctx *simulator.Context, name string, specs []cnstypes.CnsVolumeAttachDetachSpec, apply move) types.ManagedObjectReference {
	batch := &cnstypes.CnsVolumeOperationBatchResult{}
	for _, spec := range specs {
		result := cnstypes.CnsVolumeOperationResult{VolumeId: spec.VolumeId, Fault: m.operate(spec, apply)}
		if name == "CnsAttachVolume" {
			batch.VolumeResults = append(batch.VolumeResults, &cnstypes.CnsVolumeAttachResult{
				CnsVolumeOperationResult: result, DiskUUID: strings.ReplaceAll(spec.VolumeId.Id, "-", ""),
			})
		} else {
			batch.VolumeResults = append(batch.VolumeResults, &result)
		}
	}
	task := simulator.CreateTask(m, name, func(*simulator.Task) (types.AnyType, types.BaseMethodFault) { return batch, nil })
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

func (m *volumeManager) operate(spec cnstypes.CnsVolumeAttachDetachSpec, apply move) (fault *types.LocalizedMethodFault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() {
		if fault != nil {
			m.failures++
		}
	}()
	slot, ok := m.vcenter.queue.take()
	if !ok {
		reason := "ServerFaultCode: A general system error occurred: " + overloaded
		return failure(&cnstypes.CnsFault{Reason: reason}, "CNSFault - "+reason)
	}
	vm, registered := m.vcenter.describe(spec.Vm)
	if registered && !vm.Accessible {
		slot.abandon()
		return failure(&types.InvalidState{}, invalidState)
	}
	defer slot.release()
	holder, exists := m.volumes[spec.VolumeId.Id]
	switch {
	case !registered:
		return failure(&types.ManagedObjectNotFound{Obj: spec.Vm}, "The object has already been deleted or has not been completely created")
	case !exists:
		return failure(&types.NotFound{}, "The object or item referred to could not be found.")
	}
	m.volumes[spec.VolumeId.Id], fault = apply(holder, spec.Vm)
	return fault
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
