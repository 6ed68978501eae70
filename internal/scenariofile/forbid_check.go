package scenariofile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	vimtypes "github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/scenariofile/step"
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
	kubernetesVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}
	// subresources are those that a client can write to.
	subresources = []string{
		"approval", "attach", "binding", "ephemeralcontainers", "eviction", "exec", "finalize", "portforward", "proxy",
		"resize", "scale", "status", "token",
	}
	plural = regexp.MustCompile(`^[a-z0-9]+s$`)

	vocabularies = map[record.System]vocabulary{
		record.Etcd: {
			resources: []string{"key", "membership", "leases", "cluster"},
			verbs: []string{
				"put", "delete", "Compact", "Defragment", "Alarm", "MoveLeader", "Downgrade", "LeaseGrant", "LeaseRevoke",
				"MemberAdd", "MemberRemove", "MemberUpdate", "MemberPromote", "AuthEnable", "AuthDisable",
				"UserAdd", "UserDelete", "UserChangePassword", "UserGrantRole", "UserRevokeRole",
				"RoleAdd", "RoleDelete", "RoleGrantPermission", "RoleRevokePermission",
			},
		},
		record.Host: {
			resources: []string{"file", "service", "account", "errand", "instance", "container"},
			verbs: []string{
				"write", "remove", "chmod", "reset", "start", "stop", "restart", "enable", "disable", "recreate", "run-errand",
			},
		},
		record.NSX:     {needs: "nsx", verbs: []string{"update"}},
		record.VCenter: {needs: "vcenter"},
	}
)

// check refuses what could never match a record. has says whether the file asks for a part of the platform.
func (w Write) check(has func(part string) bool) error {
	if strings.Contains(strings.TrimSuffix(w.Name, "*"), "*") || strings.Contains(w.Namespace, "*") {
		return errors.New("forbid could never match: a * can stand only at the end of name")
	}
	if w.system() == record.Kubernetes {
		return w.checkKubernetes()
	}
	known, exists := vocabularies[w.system()]
	if !exists {
		return text.Unknown("system", w.System, []string{"kubernetes", "etcd", "vcenter", "nsx", "host"})
	}
	if !has(known.needs) {
		return fmt.Errorf("forbid could never match: add %s: true under needs", known.needs)
	}
	if w.Namespace != "" && w.system() != record.Host {
		return fmt.Errorf("forbid could never match: %s has no namespaces", w.System)
	}
	if w.system() == record.VCenter {
		return w.checkVCenter()
	}
	verbs := slices.Clone(known.verbs)
	for _, verb := range known.verbs {
		verbs = append(verbs, generalVerbs(w.system(), verb)...)
	}
	for _, verb := range w.Verbs {
		if err := step.OneOf("verb of "+w.System, verb, verbs...); err != nil {
			return err
		}
	}
	if w.Resource == "" || known.resources == nil {
		return nil
	}
	return step.OneOf("resource of "+w.System, w.Resource, known.resources...)
}

func (w Write) checkKubernetes() error {
	for _, verb := range w.Verbs {
		if err := step.OneOf("verb", verb, kubernetesVerbs...); err != nil {
			return err
		}
	}
	resource, subresource, hasSubresource := strings.Cut(w.Resource, "/")
	switch {
	case resource != "" && !plural.MatchString(resource):
		return fmt.Errorf("resource %q is not in the lower-case plural with no group, such as deployments", resource)
	case strings.HasSuffix(resource, "accessreviews") || resource == "tokenreviews":
		return fmt.Errorf("forbid could never match: %s change nothing, and are not recorded", resource)
	case w.Namespace != "" && (resource == "namespaces" || resource == "nodes"):
		return fmt.Errorf("forbid could never match: %s are in no namespace, so give name instead", resource)
	case hasSubresource:
		return step.OneOf("subresource", subresource, subresources...)
	}
	return nil
}

// checkVCenter takes the methods and the types of vSphere's API, as govmomi lists them.
func (w Write) checkVCenter() error {
	for _, verb := range w.Verbs {
		_, isMethod := vimtypes.TypeFunc()(verb)
		general := verb != "deletecollection" && slices.Contains(kubernetesVerbs, verb)
		if !isMethod && !general && !strings.HasPrefix(verb, "Cns") {
			return fmt.Errorf("%q is neither create, update, patch or delete, nor a method of vCenter such as Destroy_Task", verb)
		}
	}
	if w.Resource != "" && !unicode.IsUpper(rune(w.Resource[0])) {
		return fmt.Errorf("resource %q is not a type of vCenter, such as VirtualMachine or Permission", w.Resource)
	}
	return nil
}
