// Package vsphere has the rules about vCenter, and about the CSI driver that depends on it.
package vsphere

import (
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

// inventory lists every VM, which needs no slot in vCenter's task queue. govmomi follows the pages, and the view goes with the session.
var inventory = access.Shared(func(ctx context.Context, v *access.View) (vms []mo.VirtualMachine, err error) {
	err = v.WithVCenter(ctx, func(vim *vim25.Client) error {
		kind := []string{"VirtualMachine"}
		all, err := view.NewManager(vim).CreateContainerView(ctx, vim.ServiceContent.RootFolder, kind, true)
		if err != nil {
			return fmt.Errorf("listing the VMs: %w", err)
		}
		vms = nil // This may be a second try, in a new session.
		return all.Retrieve(ctx, kind, []string{"name", "summary.config.uuid", "runtime.powerState", "runtime.connectionState", "snapshot"}, &vms)
	})
	return vms, err
})

// attachments is for a rule that needs both vCenter and a cluster. The rules about volumes report a cluster that cannot be read.
func attachments(v *access.View) ([]volume.Attachment, error) {
	if v.VCenter == nil {
		return nil, access.ErrNotConfigured
	}
	all, err := volume.Attachments(v)
	if err != nil {
		return nil, plan.Unseen("which VMs hold volumes: the cluster's attachments could not be read")
	}
	return all, nil
}

// eachVM diagnoses each VM that has some of the attachments. It does not ask vCenter if there are none.
func eachVM(
	v *access.View, suspects []volume.Attachment, diagnose func(mo.VirtualMachine, []volume.Attachment) *plan.Diagnosis,
) ([]plan.Diagnosis, error) {
	if len(suspects) == 0 {
		return nil, nil
	}
	vms, err := inventory(v)
	byUUID := map[string][]volume.Attachment{}
	for _, a := range suspects {
		byUUID[a.UUID] = append(byUUID[a.UUID], a)
	}
	var found []plan.Diagnosis
	for _, vm := range vms {
		uuid := strings.ToLower(vm.Summary.Config.Uuid)
		if uuid == "" || byUUID[uuid] == nil || vm.Runtime.ConnectionState != types.VirtualMachineConnectionStateConnected {
			continue
		}
		if d := diagnose(vm, byUUID[uuid]); d != nil {
			chain := append([]plan.Object{{Kind: "VM", Name: vm.Name}}, volume.Objects(byUUID[uuid])...)
			if node := byUUID[uuid][0].Node; node != "" {
				chain = append(chain, plan.Object{Kind: "Node", Name: node})
			}
			found = append(found, d.Through(chain...))
		}
	}
	return found, err
}

func volumesOf(held []volume.Attachment) string {
	var names []string
	for _, a := range held {
		names = append(names, a.Volume.Subject())
	}
	return text.Some(names)
}
