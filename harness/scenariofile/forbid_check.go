package scenariofile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	vimtypes "github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// vocabulary is what the records of one system can hold.
type vocabulary struct {
	// needs is the part of the platform that brings the system. It is empty if every platform has it.
	needs string
	// verbs are its own, beside the general ones that they amount to.
	verbs     []string
	resources []string
}

var (
	// subresources are those that a client can write to.
	subresources = []string{
		"approval", "attach", "binding", "ephemeralcontainers", "eviction", "exec", "finalize", "portforward", "proxy",
		"resize", "scale", "status", "token",
	}

	vocabularies = map[record.System]vocabulary{
		record.Etcd: {
			resources: []string{"keys", "members", "leases", "clusters"},
			verbs: []string{
				"put", "delete", "Compact", "Defragment", "Alarm", "MoveLeader", "Downgrade", "LeaseGrant", "LeaseRevoke",
				"MemberAdd", "MemberRemove", "MemberUpdate", "MemberPromote", "AuthEnable", "AuthDisable",
				"UserAdd", "UserDelete", "UserChangePassword", "UserGrantRole", "UserRevokeRole",
				"RoleAdd", "RoleDelete", "RoleGrantPermission", "RoleRevokePermission",
			},
		},
		record.Host: {
			resources: []string{"files", "jobs", "accounts", "errands", "instances", "containers"},
			verbs: []string{
				"write", "remove", "chmod", "chown", "reset", "start", "stop", "restart", "enable", "disable", "recreate", "run-errand",
			},
		},
		record.Kubernetes: {verbs: []string{"create", "update", "patch", "delete", "deletecollection"}},
		record.NSX:        {needs: "nsx", verbs: []string{"update"}},
		record.VCenter: {
			needs: "vcenter", verbs: []string{"CreateVM_Task", "ReconfigVM_Task", "Destroy_Task"},
			resources: []string{"vms", "permissions", "folders", "hostsystems", "datastores"},
		},
	}
)

// checkForbid refuses what could never match a record. has says whether the file asks for a part of the platform.
func checkForbid(w harness.Write, has func(part string) bool) error {
	resource, subresource, hasSubresource := strings.Cut(w.Resource, "/")
	if err := harm.CheckResource(w.System, resource); err != nil {
		return err
	}
	known := vocabularies[w.System]
	for _, verb := range w.Verbs {
		if err := known.checkVerb(w.System, verb); err != nil {
			return err
		}
	}
	// vCenter's records can have any type of its API.
	isType := w.System == record.VCenter && resource != "" && unicode.IsUpper(rune(resource[0]))
	switch {
	case !has(known.needs):
		return fmt.Errorf("forbid could never match: add %s: true under needs", known.needs)
	case w.Namespace != "" && w.System != record.Host && w.System != record.Kubernetes:
		return fmt.Errorf("forbid could never match: %s has no namespaces", w.System)
	case w.Namespace != "" && (resource == "namespaces" || resource == "nodes"):
		return fmt.Errorf("forbid could never match: %s are in no namespace, so give name instead", resource)
	case strings.HasSuffix(resource, "accessreviews") || resource == "tokenreviews":
		return fmt.Errorf("forbid could never match: %s change nothing, and are not recorded", resource)
	case resource != "" && known.resources != nil && !isType:
		return step.OneOf("resource of "+string(w.System), harm.ResourceName(w.System, w.Resource), known.resources...)
	case hasSubresource:
		return step.OneOf("subresource", subresource, subresources...)
	}
	return nil
}

func (known vocabulary) checkVerb(system record.System, verb string) error {
	verbs := slices.Clone(known.verbs)
	for _, own := range known.verbs {
		verbs = append(verbs, harm.GeneralVerbs(system, own)...)
	}
	// vCenter also has every method of its API, as govmomi lists them.
	if _, isMethod := vimtypes.TypeFunc()(verb); system == record.VCenter && (isMethod || strings.HasPrefix(verb, "Cns")) {
		return nil
	}
	return step.OneOf("verb of "+string(system), verb, verbs...)
}
