package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

const (
	adminRole  = -1
	vmOperator = "vmoperator.vmware.com"
)

// MayRun says why a VM may still be running. It is empty for one that is lost and powered off.
// A VM runs on while its files are inaccessible, and one that is disconnected may run on a host that vCenter cannot reach.
func MayRun(vm types.VirtualMachineRuntimeInfo) string {
	switch {
	case !Lost(vm.ConnectionState):
		return string(vm.ConnectionState)
	case vm.PowerState != types.VirtualMachinePowerStatePoweredOff:
		return string(vm.PowerState)
	}
	return ""
}

// Lost reports whether vCenter has lost a VM's files, or cannot find the VM on its host.
func Lost(state types.VirtualMachineConnectionState) bool {
	return state == types.VirtualMachineConnectionStateInaccessible ||
		state == types.VirtualMachineConnectionStateOrphaned ||
		state == types.VirtualMachineConnectionStateInvalid
}

// VM is a virtual machine that was found lost.
type VM struct {
	Name string `json:"name"`
	// ID is its managed object's, as in vm-42.
	ID   string `json:"id"`
	UUID string `json:"uuid"`
}

func (v VM) ref() types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "VirtualMachine", Value: v.ID}
}

// with calls f if the VM is still in the inventory.
func (v VM) with(ctx context.Context, s *access.Systems, f func(*object.VirtualMachine, mo.VirtualMachine) error) error {
	return s.WithVCenter(ctx, func(vim *vim25.Client) error {
		var state mo.VirtualMachine
		vm := object.NewVirtualMachine(vim, v.ref())
		err := vm.Properties(ctx, v.ref(), []string{"name", "parent", "summary", "runtime"}, &state)
		if fault.Is(err, &types.ManagedObjectNotFound{}) {
			return v.gone(ctx, vim)
		}
		if err != nil {
			return fmt.Errorf("reading VM %s: %w", v.Name, err)
		}
		return f(vm, state)
	})
}

// gone makes sure of it: a VM that is registered again has a new id and the same UUID.
func (v VM) gone(ctx context.Context, vim *vim25.Client) error {
	again, err := object.NewSearchIndex(vim).FindByUuid(ctx, nil, v.UUID, true, nil)
	if again == nil {
		return err
	}
	return Changed("VM " + v.Name + " has been registered again")
}

// registered returns a Changed if the VM has come back to life.
func (v VM) registered(ctx context.Context, s *access.Systems) (there bool, err error) {
	err = v.with(ctx, s, func(_ *object.VirtualMachine, state mo.VirtualMachine) error {
		there = true
		if alive := MayRun(state.Runtime); alive != "" {
			return Changed("VM " + v.Name + " is now " + alive)
		}
		return nil
	})
	return there, err
}

// Unregister takes a lost VM out of the inventory, once VM Operator no longer wants it.
// If it lacks the permission, it grants itself one on that VM alone, so that the grant leaves with the VM.
type Unregister struct {
	disruptive
	VM VM `json:"vm"`
}

func (a Unregister) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	there, err := a.VM.registered(ctx, s)
	if err != nil || !there {
		return nil, err
	}
	// Cluster API drains the node before it deletes the VirtualMachine. Until then, VM Operator would create a missing VM again:
	// https://github.com/vmware-tanzu/vm-operator/blob/main/pkg/providers/vsphere/vmprovider_vm.go
	machines, err := access.ListCustom[struct {
		Metadata struct{ DeletionTimestamp string }
		Status   struct{ BiosUUID string }
	}](ctx, s.Kube, vmOperator, "VirtualMachine")
	if err != nil {
		return nil, fmt.Errorf("listing the VirtualMachines: %w", err)
	}
	for _, m := range machines {
		if strings.EqualFold(m.Fields.Status.BiosUUID, a.VM.UUID) && m.Fields.Metadata.DeletionTimestamp == "" {
			return nil, NotYet(fmt.Sprintf("Cluster API has not yet deleted VirtualMachine %s", m.Key()))
		}
	}
	return func(save Save) error { return a.unregister(ctx, s, save) }, nil
}

func (a Unregister) unregister(ctx context.Context, s *access.Systems, save Save) error {
	return a.VM.with(ctx, s, func(vm *object.VirtualMachine, state mo.VirtualMachine) error {
		// Its summary has the path of the .vmx file, by which it can be registered again.
		data, err := json.MarshalIndent(state.Summary, "", "  ")
		if err != nil {
			return err
		}
		if err := save("VirtualMachine/"+a.VM.Name+".json", bytes.NewReader(data)); err != nil {
			return err
		}
		err = vm.Unregister(ctx)
		if !fault.Is(err, &types.NoPermission{}) {
			return err
		}
		grant := []types.Permission{{Principal: s.VCenter.Username, RoleId: adminRole}}
		if err := object.NewAuthorizationManager(vm.Client()).SetEntityPermissions(ctx, a.VM.ref(), grant); err != nil {
			return fmt.Errorf("granting the permission to unregister it: %w", err)
		}
		return vm.Unregister(ctx)
	})
}

func (a Unregister) Commands(s *access.Systems) []string {
	user := cmp.Or(s.VCenter, &format.Endpoint{}).Username
	return []string{
		text.Command("govc", "permissions.set", "-principal", user, "-role", "Admin", a.VM.ref().String()),
		text.Command("govc", "vm.unregister", a.VM.ref().String()),
	}
}

// Revoke takes back Unregister's grant from a VM that is still there.
type Revoke struct {
	VM VM `json:"vm"`
}

func (a Revoke) grant(ctx context.Context, s *access.Systems, found func(*object.AuthorizationManager, types.Permission) error) error {
	return a.VM.with(ctx, s, func(vm *object.VirtualMachine, _ mo.VirtualMachine) error {
		manager := object.NewAuthorizationManager(vm.Client())
		permissions, err := manager.RetrieveEntityPermissions(ctx, a.VM.ref(), false)
		if err != nil {
			return fmt.Errorf("reading the permissions of VM %s: %w", a.VM.Name, err)
		}
		// vCenter gives user@domain back as DOMAIN\user.
		user, domain, _ := strings.Cut(s.VCenter.Username, "@")
		for _, p := range permissions {
			ours := strings.EqualFold(p.Principal, s.VCenter.Username) || strings.EqualFold(p.Principal, domain+`\`+user)
			if ours && p.RoleId == adminRole && !p.Propagate {
				return found(manager, p)
			}
		}
		return nil
	})
}

func (a Revoke) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	var granted bool
	err := a.grant(ctx, s, func(*object.AuthorizationManager, types.Permission) error { granted = true; return nil })
	if _, replaced := errors.AsType[Changed](err); replaced {
		return nil, nil // The grant went with the old object.
	}
	return onlyIf(granted, func(Save) error {
		return a.grant(ctx, s, func(manager *object.AuthorizationManager, p types.Permission) error {
			return manager.RemoveEntityPermission(ctx, a.VM.ref(), p.Principal, false)
		})
	}), err
}

func (Revoke) Commands(*access.Systems) []string { return nil }
