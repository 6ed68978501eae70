package vcenter

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vmware/govmomi/cns/methods"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// A volume is a disk and its entry in CNS. This file has the calls that act on only one of the two.

// notRegistered has the words of https://github.com/kubernetes-sigs/vsphere-csi-driver/pull/2121.
func notRegistered(id string) *types.LocalizedMethodFault {
	const form = "Volume with ID %[1]s is not registered as CNS Volume. " +
		"Error message: The input volume %[1]s is not registered as a CNS volume."
	message := fmt.Sprintf(form, id)
	return failure(&cnstypes.CnsFault{Reason: message}, message)
}

// CnsCreateVolume is called by vcsim, by name. Given a disk, it registers that disk.
func (m *volumeManager) CnsCreateVolume(ctx *simulator.Context, req *cnstypes.CnsCreateVolume) soap.HasFault {
	m.mu.Lock()
	for _, spec := range req.CreateSpecs {
		if backing, ok := spec.BackingObjectDetails.(*cnstypes.CnsBlockBackingDetails); ok {
			delete(m.unregistered, backing.BackingDiskId)
		}
	}
	m.mu.Unlock()
	return m.CnsVolumeManager.CnsCreateVolume(ctx, req)
}

// CnsDeleteVolume is called by vcsim, by name. A disk that is kept stays attached where it is.
func (m *volumeManager) CnsDeleteVolume(ctx *simulator.Context, req *cnstypes.CnsDeleteVolume) soap.HasFault {
	m.mu.Lock()
	for _, id := range req.VolumeIds {
		_, exists := m.volumes[id.Id]
		switch {
		case !exists || m.unregistered[id.Id]:
			// vcsim answers that it was not found.
		case !req.DeleteDisk:
			m.unregistered[id.Id] = true
			m.lastUnregistered = time.Now()
		case m.holders()[id.Id] != reference{}:
			m.mu.Unlock()
			return &methods.CnsDeleteVolumeBody{Fault_: simulator.Fault(inUse().LocalizedMessage, inUse().Fault)}
		default:
			delete(m.volumes, id.Id)
		}
	}
	m.mu.Unlock()
	return m.CnsVolumeManager.CnsDeleteVolume(ctx, req)
}

// CnsQueryVolume is called by vcsim, by name.
func (m *volumeManager) CnsQueryVolume(ctx *simulator.Context, req *cnstypes.CnsQueryVolume) (answer soap.HasFault) {
	m.betweenTasks(ctx, func() { answer = m.CnsVolumeManager.CnsQueryVolume(ctx, req) })
	return answer
}

// CnsQueryAllVolume is called by vcsim, by name.
func (m *volumeManager) CnsQueryAllVolume(ctx *simulator.Context, req *cnstypes.CnsQueryAllVolume) (answer soap.HasFault) {
	m.betweenTasks(ctx, func() { answer = m.CnsVolumeManager.CnsQueryAllVolume(ctx, req) })
	return answer
}

// betweenTasks takes the lock that CNS's tasks hold. Without it, vcsim reads its maps while a task writes to them.
func (m *volumeManager) betweenTasks(ctx *simulator.Context, read func()) {
	vim := ctx.For(vim25.Path)
	vim.Map.WithLock(vim, m.Reference(), read)
}

func (m *volumeManager) registrations() (unregistered []string, last time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.unregistered)), m.lastUnregistered
}
