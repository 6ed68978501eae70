package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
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

const adminRole = -1

// VM is a virtual machine that was found inaccessible.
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
		if err := vm.Properties(ctx, v.ref(), []string{"name", "parent", "summary", "runtime.connectionState"}, &state); fault.Is(err, &types.ManagedObjectNotFound{}) {
			return v.gone(ctx, vim)
		} else if err != nil {
			return err
		}
		return f(vm, state)
	})
}

// gone makes sure of it: a VM that is registered again has a new id and the same UUID.
func (v VM) gone(ctx context.Context, vim *vim25.Client) error {
	if again, err := object.NewSearchIndex(vim).FindByUuid(ctx, nil, v.UUID, true, nil); again == nil {
		return err
	}
	return Changed("VM " + v.Name + " has been registered again")
}

// registered returns a Changed if the VM has come back to life.
func (v VM) registered(ctx context.Context, s *access.Systems) (there bool, err error) {
	err = v.with(ctx, s, func(_ *object.VirtualMachine, state mo.VirtualMachine) error {
		if there = true; state.Runtime.ConnectionState != types.VirtualMachineConnectionStateInaccessible {
			return Changed("VM " + v.Name + " is now " + string(state.Runtime.ConnectionState))
		}
		return nil
	})
	return there, err
}

// Unregister takes a VM out of the inventory. If it must, it breaks the glass on that VM alone, so the grant leaves with it.
type Unregister struct {
	VM VM `json:"vm"`
}

func (a Unregister) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	return a.VM.registered(ctx, s)
}

func (a Unregister) Do(ctx context.Context, s *access.Systems, save Save) error {
	return a.VM.with(ctx, s, func(vm *object.VirtualMachine, state mo.VirtualMachine) error {
		// Its summary has the path of the .vmx file, by which it can be registered again.
		data, err := json.MarshalIndent(state.Summary, "", "  ")
		if err := cmp.Or(err, save("VirtualMachine/"+a.VM.Name, data)); err != nil {
			return err
		}
		if err := vm.Unregister(ctx); !fault.Is(err, &types.NoPermission{}) {
			return err
		}
		grant := []types.Permission{{Principal: s.VCenter.Username, RoleId: adminRole}}
		if err := object.NewAuthorizationManager(vm.Client()).SetEntityPermissions(ctx, a.VM.ref(), grant); err != nil {
			return err
		}
		return vm.Unregister(ctx)
	})
}

func (a Unregister) Commands(s *access.Systems) []string {
	return []string{
		text.Command("govc", "permissions.set", "-principal", cmp.Or(s.VCenter, &format.Endpoint{}).Username, "-role", "Admin", a.VM.ref().String()),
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
		own, err := manager.RetrieveEntityPermissions(ctx, a.VM.ref(), false)
		// vCenter gives user@domain back as DOMAIN\user.
		user, domain, _ := strings.Cut(s.VCenter.Username, "@")
		if i := slices.IndexFunc(own, func(p types.Permission) bool {
			return p.RoleId == adminRole && !p.Propagate && (strings.EqualFold(p.Principal, s.VCenter.Username) || strings.EqualFold(p.Principal, domain+`\`+user))
		}); i >= 0 {
			return found(manager, own[i])
		}
		return err
	})
}

func (a Revoke) Needed(ctx context.Context, s *access.Systems) (granted bool, err error) {
	err = a.grant(ctx, s, func(*object.AuthorizationManager, types.Permission) error { granted = true; return nil })
	if _, replaced := errors.AsType[Changed](err); replaced {
		return false, nil // The grant went with the old object.
	}
	return granted, err
}

func (a Revoke) Do(ctx context.Context, s *access.Systems, _ Save) error {
	return a.grant(ctx, s, func(manager *object.AuthorizationManager, p types.Permission) error {
		return manager.RemoveEntityPermission(ctx, a.VM.ref(), p.Principal, false)
	})
}

func (Revoke) Commands(*access.Systems) []string { return nil }

// VPXD starts or stops vCenter's main service.
type VPXD struct {
	Host string `json:"host"`
	Run  bool   `json:"run"`
}

func (a VPXD) command() string { return "service-control --" + verb(a.Run) + " vmware-vpxd" }

func (a VPXD) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	status, err := s.Run(ctx, a.Host, "service-control --status vmware-vpxd")
	return strings.Contains(status, "Running:") != a.Run, err
}

func (a VPXD) Do(ctx context.Context, s *access.Systems, _ Save) error {
	_, err := s.Run(ctx, a.Host, a.command())
	return err
}

// Met is a login that works, which can be minutes after the service has started.
func (a VPXD) Met(ctx context.Context, s *access.Systems) error {
	if !a.Run {
		return nil
	}
	return s.WithVCenter(ctx, func(*vim25.Client) error { return nil })
}

func (a VPXD) Commands(s *access.Systems) []string { return []string{s.Remote(a.Host, a.command())} }
