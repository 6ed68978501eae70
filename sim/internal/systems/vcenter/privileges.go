package vcenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// The privileges that the CSI driver needs.
const (
	searchVolumes = "Cns.Searchable"
	manageFiles   = "Datastore.FileManagement"
	addDisk       = "VirtualMachine.Config.AddExistingDisk"
	changeDevices = "VirtualMachine.Config.AddRemoveDevice"
)

// neededPrivileges are by method. Any other write needs a role that allows some change, and any other read needs none.
var neededPrivileges = map[string]string{
	"CnsQueryVolume": searchVolumes, "CnsQueryAllVolume": searchVolumes, "CnsQueryVolumeInfo": searchVolumes,
	"CnsCreateVolume": manageFiles, "CnsDeleteVolume": manageFiles, "DeleteVStorageObject_Task": manageFiles,
	"CnsAttachVolume": addDisk, "AttachDisk_Task": addDisk, "VslmAttachDisk_Task": addDisk,
	"CnsDetachVolume": changeDevices, "DetachDisk_Task": "VirtualMachine.Config.RemoveDisk",
	"PowerOnVM_Task": "VirtualMachine.Interact.PowerOn", "PowerOffVM_Task": "VirtualMachine.Interact.PowerOff",
	"ShutdownGuest": "VirtualMachine.Interact.PowerOff", "ResetVM_Task": "VirtualMachine.Interact.Reset",
	"RebootGuest": "VirtualMachine.Interact.Reset", "UnregisterVM": "VirtualMachine.Inventory.Unregister",
	"CreateVM_Task": "VirtualMachine.Inventory.Create", "RegisterVM_Task": "VirtualMachine.Inventory.Register",
	"Destroy_Task":        "VirtualMachine.Inventory.Delete",
	"CreateSnapshot_Task": "VirtualMachine.State.CreateSnapshot", "CreateSnapshotEx_Task": "VirtualMachine.State.CreateSnapshot",
	"RemoveSnapshot_Task": "VirtualMachine.State.RemoveSnapshot", "RemoveAllSnapshots_Task": "VirtualMachine.State.RemoveSnapshot",
	"RevertToSnapshot_Task":        "VirtualMachine.State.RevertToSnapshot",
	"RevertToCurrentSnapshot_Task": "VirtualMachine.State.RevertToSnapshot",
	// These go by the root, so an administrator can always break the glass.
	"SetEntityPermissions": "Authorization.ModifyPermissions", "RemoveEntityPermission": "Authorization.ModifyPermissions",
	"AddAuthorizationRole": "Authorization.ModifyRoles", "UpdateAuthorizationRole": "Authorization.ModifyRoles",
	"RemoveAuthorizationRole": "Authorization.ModifyRoles",
	"TerminateSession":        "Sessions.TerminateSession", "SessionIsActive": "Sessions.ValidateSession",
}

// denial is a call that its user has no privilege for.
type denial struct {
	on reference
	// privilege is empty if the user may change nothing there.
	privilege string
}

// check returns nil for a call that is allowed. A scenario's own steps, which log in as the administrator, are never denied.
func (p *proxy) check(user string, method *simulator.Method) *denial {
	needed := denial{on: method.This, privilege: neededPrivileges[method.Name]}
	if needed.privilege == "" && !isWrite(method) || !p.operator && user == fixture.Administrator {
		return nil
	}
	if call := p.volumes.readCall(method); call.vm.Value != "" {
		needed.on = call.vm
	}
	held := p.authorizer.privileges(p.context(), user, needed.on)
	allows := func(privilege string) bool {
		return privilege == needed.privilege || needed.privilege == "" && !strings.HasPrefix(privilege, "System.")
	}
	if slices.ContainsFunc(held, allows) {
		return nil
	}
	message := fmt.Sprintf("Privilege check failed for user %s for missing permission %s on %s",
		shownAs(user), cmp.Or(needed.privilege, "to call "+method.Name), p.nameOf(p.authorizer.lineage(p.context(), needed.on)[0]))
	p.vpxdLog.write("warning", "AuthorizeManager", message)
	root := p.model.ServiceContent.RootFolder
	event := &types.EventEx{
		EventTypeId: "com.vmware.vc.authorization.NoPermission", Severity: "warning", ObjectType: root.Type, ObjectId: root.Value,
	}
	p.post(user, needed.on, event, "%s", message)
	return &needed
}
