package vsphere

import (
	"cmp"
	"context"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

// supervisor is what Kubernetes knows of the nodes.
type supervisor struct {
	*access.View
	capi        action.Machines
	attachments []volume.Attachment
	// overloaded are the attachments that show vCenter's error.
	overloaded []volume.Attachment
}

func readSupervisor(ctx context.Context, v *access.View) (*supervisor, error) {
	if err := v.Reachable(); err != nil {
		return nil, err
	}
	machines, machinesErr := action.ListMachines(ctx, v.Kube)
	attachments, attachmentsErr := volume.Attachments(v)
	return &supervisor{v, machines, attachments, volume.WithError(attachments, action.Overloaded)}, cmp.Or(machinesErr, attachmentsErr)
}

func (s *supervisor) attachmentsOf(node lostNode) []volume.Attachment {
	return rule.Where(s.attachments, func(a volume.Attachment) bool { return a.UUID == node.UUID })
}

func uuidOf(machine action.Machine) string {
	return strings.ToLower(strings.TrimPrefix(machine.Fields.Spec.ProviderID, "vsphere://"))
}

// machineOf goes by the VM's name only if vCenter has lost its UUID, and only if one Machine has that name.
func (s *supervisor) machineOf(vm action.VM) (action.Machine, bool) {
	matching := rule.Where(s.capi.Machines, func(m action.Machine) bool {
		if vm.UUID == "" {
			return m.Name == vm.Name
		}
		return uuidOf(m) == vm.UUID
	})
	if len(matching) != 1 {
		return action.Machine{}, false
	}
	return matching[0], true
}
