package vcenter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// describeEvents adds the kinds of event that vcsim never posts. Each keeps the message that it is posted with.
func (v *VCenter) describeEvents() {
	manager := v.model.Map().EventManager()
	known := slices.Clone(manager.Description.EventInfo)
	for category, kinds := range map[string]string{
		"info": `BadUsernameSessionEvent NoAccessUserEvent SessionTerminatedEvent ServerStartedSessionEvent TaskEvent
			PermissionAddedEvent PermissionUpdatedEvent PermissionRemovedEvent RoleAddedEvent RoleUpdatedEvent RoleRemovedEvent`,
		"error": "VmConfigMissingEvent",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			known = append(known, types.EventDescriptionEventDetail{Key: kind, Category: category, FullFormat: "{{.FullFormattedMessage}}"})
		}
	}
	manager.Description.EventInfo = known
}

// post adds an event, which govc events then also lists under its subject if that is a VM.
func (v *VCenter) post(user string, subject reference, event types.BaseEvent, format string, args ...any) {
	common := event.GetEvent()
	common.FullFormattedMessage = fmt.Sprintf(format, args...)
	if subject.Type == "VirtualMachine" {
		common.Vm = &types.VmEventArgument{EntityEventArgument: types.EntityEventArgument{Name: v.nameOf(subject)}, Vm: subject}
	}
	ctx, manager := v.context(), v.model.Map().EventManager()
	ctx.Session = &simulator.Session{UserSession: types.UserSession{UserName: shownAs(principalOf(user))}}
	ctx.WithLock(manager, func() { manager.PostEvent(ctx, &types.PostEvent{EventToPost: event}) })
}

// postChange tells of a write for which vcsim has no event. before has the roles as they were.
func (v *VCenter) postChange(user string, method *simulator.Method, before []types.AuthorizationRole) {
	role := func(id int32) types.AuthorizationRole {
		return before[slices.IndexFunc(before, func(r types.AuthorizationRole) bool { return r.RoleId == id })]
	}
	switch body := method.Body.(type) {
	case *types.AddAuthorizationRole:
		v.post(user, method.This, &types.RoleAddedEvent{PrivilegeList: body.PrivIds}, "New role %s created", body.Name)
	case *types.RemoveAuthorizationRole:
		v.post(user, method.This, &types.RoleRemovedEvent{}, "Role %s removed", role(body.RoleId).Name)
	case *types.UpdateAuthorizationRole:
		event, old := &types.RoleUpdatedEvent{PrivilegeList: body.PrivIds, PrevRoleName: role(body.RoleId).Name}, role(body.RoleId).Privilege
		if len(body.PrivIds) > 0 {
			event.PrivilegesAdded, event.PrivilegesRemoved = without(body.PrivIds, old), without(old, body.PrivIds)
		}
		v.post(user, method.This, event, "Role modified. Previous name: %s, new name: %s. Added privileges: %s. Removed privileges: %s.",
			event.PrevRoleName, body.NewName, strings.Join(event.PrivilegesAdded, ", "), strings.Join(event.PrivilegesRemoved, ", "))
	case *types.TerminateSession:
		for _, id := range body.SessionId {
			ended := shownAs(v.userOf(id))
			event := &types.SessionTerminatedEvent{SessionId: id, TerminatedUsername: ended}
			v.post(user, method.This, event, "A session for user '%s' has stopped", ended)
		}
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(one string) bool { return slices.Contains(some, one) })
}
