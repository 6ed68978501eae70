package vcenter

import (
	"slices"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// The built-in roles, and the group that the administrator is in.
const (
	adminRole      = -1
	readOnlyRole   = -2
	administrators = "administrators@vsphere.local"
)

// authorizer replaces vcsim's permissions, which nothing checks, and of which setting one drops the object's others.
// vcsim calls its exported methods by name, and holds the manager's lock, which also guards the grants.
type authorizer struct {
	*simulator.AuthorizationManager
	vcenter *VCenter
	// grants have each principal as NAME@DOMAIN, in lower case.
	grants []types.Permission
}

// newAuthorizer lets the administrators change anything but what is in the Supervisor's folder.
func newAuthorizer(v *VCenter, supervisorFolder reference) *authorizer {
	registry, root := v.model.Map(), v.model.ServiceContent.RootFolder
	a := &authorizer{vcenter: v}
	a.AuthorizationManager = registry.Get(*v.model.ServiceContent.AuthorizationManager).(*simulator.AuthorizationManager)
	registry.Put(a)
	a.grants = []types.Permission{
		{Entity: &root, Principal: administrators, Group: true, RoleId: adminRole, Propagate: true},
		{Entity: &supervisorFolder, Principal: administrators, Group: true, RoleId: readOnlyRole, Propagate: true},
	}
	all := object.AuthorizationRoleList(a.RoleList).ById(adminRole).Privilege
	// The names of the two roles are assumed.
	for _, service := range []struct{ account, role, privileges string }{
		{fixture.VMOperatorAccount, "VMOperatorController", "Cns. Datastore. Folder. Network. Resource. StorageProfile. VirtualMachine."},
		{fixture.StorageAccount, "WorkloadStorageManagement", strings.Join(
			[]string{searchVolumes, manageFiles, addDisk, changeDevices, "Datastore.AllocateSpace", "StorageProfile.View"}, " ")},
	} {
		privileges := slices.DeleteFunc(slices.Clone(all), func(privilege string) bool {
			return !slices.ContainsFunc(strings.Fields(service.privileges), func(prefix string) bool { return strings.HasPrefix(privilege, prefix) })
		})
		a.AddAuthorizationRole(&types.AddAuthorizationRole{Name: service.role, PrivIds: privileges})
		role := object.AuthorizationRoleList(a.RoleList).ByName(service.role).RoleId
		a.grants = append(a.grants, types.Permission{Entity: &root, Principal: service.account, RoleId: role, Propagate: true})
	}
	return a
}

// principalOf also takes DOMAIN\NAME.
func principalOf(name string) string {
	if domain, user, ok := strings.Cut(name, `\`); ok {
		name = user + "@" + domain
	}
	return strings.ToLower(name)
}

// shownAs is how vCenter writes a principal.
func shownAs(principal string) string {
	user, domain, ok := strings.Cut(principal, "@")
	if !ok {
		return principal
	}
	if principal == administrators || principal == fixture.Administrator {
		user = "A" + user[1:]
	}
	return strings.ToUpper(domain) + `\` + user
}

// lineage has an object and all that is above it. What is not in the inventory, such as a manager, goes by the root.
func (a *authorizer) lineage(ctx *simulator.Context, ref reference) (all []reference) {
	if snapshot, ok := ctx.Map.Get(ref).(*simulator.VirtualMachineSnapshot); ok {
		ref = snapshot.Vm
	}
	for at := &ref; at != nil; {
		entity, ok := ctx.Map.Get(*at).(mo.Entity)
		if !ok {
			return []reference{a.vcenter.model.ServiceContent.RootFolder}
		}
		all, at = append(all, *at), a.vcenter.parentOf(entity)
	}
	return all
}

// privileges are those of the permission that is nearest to the object. On one object, a user's own goes before a group's.
func (a *authorizer) privileges(ctx *simulator.Context, user string, on reference) (held []string) {
	lineage, principals := a.lineage(ctx, on), []string{principalOf(user)}
	if principals[0] == fixture.Administrator {
		principals = append(principals, administrators)
	}
	ctx.WithLock(a, func() {
		for distance, entity := range lineage {
			for _, principal := range principals {
				i := slices.IndexFunc(a.grants, func(g types.Permission) bool {
					return *g.Entity == entity && g.Principal == principal && (g.Propagate || distance == 0)
				})
				if i >= 0 {
					held = a.privilegesOfRole(a.grants[i].RoleId)
					return
				}
			}
		}
	})
	return held
}

func (a *authorizer) privilegesOfRole(id int32) []string {
	if role := object.AuthorizationRoleList(a.RoleList).ById(id); role != nil {
		return role.Privilege
	}
	return nil
}

// admits reports whether a user has a privilege on any object, without which vCenter refuses even the right password.
func (a *authorizer) admits(user string) (admitted bool) {
	principal := principalOf(user)
	a.vcenter.context().WithLock(a, func() {
		admitted = principal == fixture.Administrator || slices.ContainsFunc(a.grants, func(g types.Permission) bool {
			return g.Principal == principal && len(a.privilegesOfRole(g.RoleId)) > 0
		})
	})
	return admitted
}

// shown has the permissions that match, and whose object is still in the inventory.
func (a *authorizer) shown(matches func(types.Permission) bool) (found []types.Permission) {
	for _, g := range a.grants {
		if matches(g) && a.vcenter.model.Map().Get(*g.Entity) != nil {
			g.Principal = shownAs(g.Principal)
			found = append(found, g)
		}
	}
	return found
}

func (a *authorizer) RetrieveEntityPermissions(ctx *simulator.Context, req *types.RetrieveEntityPermissions) soap.HasFault {
	lineage := a.lineage(ctx, req.Entity)
	found := a.shown(func(g types.Permission) bool {
		return *g.Entity == req.Entity || req.Inherited && g.Propagate && slices.Contains(lineage, *g.Entity)
	})
	return &methods.RetrieveEntityPermissionsBody{Res: &types.RetrieveEntityPermissionsResponse{Returnval: found}}
}

func (a *authorizer) RetrieveAllPermissions(*types.RetrieveAllPermissions) soap.HasFault {
	found := a.shown(func(types.Permission) bool { return true })
	return &methods.RetrieveAllPermissionsBody{Res: &types.RetrieveAllPermissionsResponse{Returnval: found}}
}

func (a *authorizer) RetrieveRolePermissions(req *types.RetrieveRolePermissions) soap.HasFault {
	found := a.shown(func(g types.Permission) bool { return g.RoleId == req.RoleId })
	return &methods.RetrieveRolePermissionsBody{Res: &types.RetrieveRolePermissionsResponse{Returnval: found}}
}

// revoke reports whether there was such a permission.
func (a *authorizer) revoke(entity reference, principal string) bool {
	before := len(a.grants)
	a.grants = slices.DeleteFunc(a.grants, func(g types.Permission) bool { return *g.Entity == entity && g.Principal == principal })
	return len(a.grants) < before
}

func (a *authorizer) SetEntityPermissions(ctx *simulator.Context, req *types.SetEntityPermissions) soap.HasFault {
	for _, g := range req.Permission {
		role := object.AuthorizationRoleList(a.RoleList).ById(g.RoleId)
		if role == nil {
			return &methods.SetEntityPermissionsBody{Fault_: simulator.Fault(notFound, &types.NotFound{})}
		}
		g.Entity, g.Principal = &req.Entity, principalOf(g.Principal)
		event, verb := types.BaseEvent(&types.PermissionAddedEvent{}), "created"
		if a.revoke(req.Entity, g.Principal) {
			event, verb = &types.PermissionUpdatedEvent{}, "changed"
		}
		a.grants = append(a.grants, g)
		a.vcenter.post(ctx.Session.UserName, req.Entity, event, "Permission %s for '%s' on '%s', role is %s, propagation is %t",
			verb, shownAs(g.Principal), a.vcenter.nameOf(req.Entity), role.Name, g.Propagate)
	}
	return &methods.SetEntityPermissionsBody{Res: &types.SetEntityPermissionsResponse{}}
}

func (a *authorizer) RemoveEntityPermission(ctx *simulator.Context, req *types.RemoveEntityPermission) soap.HasFault {
	principal := principalOf(req.User)
	if !a.revoke(req.Entity, principal) {
		return &methods.RemoveEntityPermissionBody{Fault_: simulator.Fault(notFound, &types.NotFound{})}
	}
	a.vcenter.post(ctx.Session.UserName, req.Entity, &types.PermissionRemovedEvent{}, "Permission rule removed for '%s' on '%s'",
		shownAs(principal), a.vcenter.nameOf(req.Entity))
	return &methods.RemoveEntityPermissionBody{Res: &types.RemoveEntityPermissionResponse{}}
}

func (a *authorizer) FetchUserPrivilegeOnEntities(ctx *simulator.Context, req *types.FetchUserPrivilegeOnEntities) soap.HasFault {
	answer := &types.FetchUserPrivilegeOnEntitiesResponse{}
	for _, entity := range req.Entities {
		held := a.privileges(ctx, req.UserName, entity)
		answer.Returnval = append(answer.Returnval, types.UserPrivilegeResult{Entity: entity, Privileges: held})
	}
	return &methods.FetchUserPrivilegeOnEntitiesBody{Res: answer}
}

func (a *authorizer) availability(ctx *simulator.Context, user string, entities []reference, asked []string) (all []types.EntityPrivilege) {
	for _, entity := range entities {
		held, answer := a.privileges(ctx, user, entity), types.EntityPrivilege{Entity: entity}
		for _, id := range asked {
			answer.PrivAvailability = append(answer.PrivAvailability, types.PrivilegeAvailability{PrivId: id, IsGranted: slices.Contains(held, id)})
		}
		all = append(all, answer)
	}
	return all
}

func (a *authorizer) HasUserPrivilegeOnEntities(ctx *simulator.Context, req *types.HasUserPrivilegeOnEntities) soap.HasFault {
	found := a.availability(ctx, req.UserName, req.Entities, req.PrivId)
	return &methods.HasUserPrivilegeOnEntitiesBody{Res: &types.HasUserPrivilegeOnEntitiesResponse{Returnval: found}}
}

func (a *authorizer) HasPrivilegeOnEntities(ctx *simulator.Context, req *types.HasPrivilegeOnEntities) soap.HasFault {
	found := a.availability(ctx, a.vcenter.userOf(req.SessionId), req.Entity, req.PrivId)
	return &methods.HasPrivilegeOnEntitiesBody{Res: &types.HasPrivilegeOnEntitiesResponse{Returnval: found}}
}

func (a *authorizer) HasPrivilegeOnEntity(ctx *simulator.Context, req *types.HasPrivilegeOnEntity) soap.HasFault {
	held, answer := a.privileges(ctx, a.vcenter.userOf(req.SessionId), req.Entity), &types.HasPrivilegeOnEntityResponse{}
	for _, id := range req.PrivId {
		answer.Returnval = append(answer.Returnval, slices.Contains(held, id))
	}
	return &methods.HasPrivilegeOnEntityBody{Res: answer}
}
