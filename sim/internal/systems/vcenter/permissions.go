package vcenter

import (
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

const adminRole = -1

// grant is a permission on an object.
type grant struct {
	entity types.ManagedObjectReference
	types.Permission
}

func (g grant) coversAdministrator() bool {
	names := []string{fixture.Administrator, `vsphere.local\administrator`, "administrators@vsphere.local", `vsphere.local\administrators`}
	return g.RoleId == adminRole && slices.Contains(names, strings.ToLower(g.Principal))
}

// permitted lets the administrator change anything but the Supervisor's folder, unless a grant on or in it says otherwise.
func (v *VCenter) permitted(target types.ManagedObjectReference) bool {
	v.mu.Lock()
	grants := slices.Clone(v.grants)
	v.mu.Unlock()
	for ref := &target; ref != nil; {
		entity, ok := v.model.Map().Get(*ref).(mo.Entity)
		if !ok {
			break
		}
		if slices.ContainsFunc(grants, func(g grant) bool {
			return g.entity == *ref && g.coversAdministrator() && (g.Propagate || *ref == target)
		}) {
			return true
		}
		if ref.Type == "Folder" && v.nameOf(*ref) == Folder {
			return false
		}
		ref = entity.Entity().Parent
	}
	return true
}

func (v *VCenter) authorization() *simulator.AuthorizationManager {
	return v.model.Map().Get(*v.model.ServiceContent.AuthorizationManager).(*simulator.AuthorizationManager)
}

func (v *VCenter) defaultGrants() []grant {
	var all []grant
	body := v.authorization().RetrieveAllPermissions(nil).(*methods.RetrieveAllPermissionsBody)
	for _, p := range body.Res.Returnval {
		all = append(all, grant{*p.Entity, p})
	}
	return all
}

// trackGrants keeps its own account, since vcsim replaces all of an object's permissions where vCenter changes one.
func (v *VCenter) trackGrants(method *simulator.Method) {
	v.mu.Lock()
	defer v.mu.Unlock()
	revoke := func(entity types.ManagedObjectReference, principal string) {
		v.grants = slices.DeleteFunc(v.grants, func(g grant) bool {
			return g.entity == entity && strings.EqualFold(g.Principal, principal)
		})
	}
	switch body := method.Body.(type) {
	case *types.SetEntityPermissions:
		for _, p := range body.Permission {
			revoke(body.Entity, p.Principal)
			v.grants = append(v.grants, grant{body.Entity, p})
		}
	case *types.RemoveEntityPermission:
		revoke(body.Entity, body.User)
	}
}
