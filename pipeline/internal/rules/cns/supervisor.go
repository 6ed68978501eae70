package cns

import (
	"cmp"
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// object is a Machine, a Cluster or a MachineHealthCheck.
type object = access.Custom[action.MachineFields]

// supervisor is what Kubernetes knows of the nodes.
type supervisor struct {
	*access.View
	kube     client.Client
	machines []object
	paused   map[client.ObjectKey]bool
	// attachments are by their node's UUID.
	attachments map[string][]access.Ref
	// overloaded are the attachments that show vCenter's error.
	overloaded action.VolumeErrors
}

func readSupervisor(ctx context.Context, v *access.View) (*supervisor, error) {
	kube, err := access.Snapshot(v)
	if err != nil {
		return nil, err
	}
	machines, machinesErr := access.ListCustom[action.MachineFields](ctx, kube, action.CAPI, "Machine")
	clusters, clustersErr := access.ListCustom[action.MachineFields](ctx, kube, action.CAPI, "Cluster")
	attachments, attachmentsErr := action.Attachments(ctx, kube)
	failures, failuresErr := action.ListVolumeErrors(ctx, kube)
	if err := cmp.Or(machinesErr, clustersErr, attachmentsErr, failuresErr); err != nil {
		return nil, err
	}
	s := &supervisor{
		View: v, kube: kube, machines: machines, overloaded: failures.Having(action.Overloaded),
		paused: map[client.ObjectKey]bool{}, attachments: map[string][]access.Ref{},
	}
	for _, cluster := range clusters {
		s.paused[cluster.Key()] = cluster.Fields.Paused()
	}
	for _, attachment := range attachments {
		node := strings.ToLower(attachment.Fields.Spec.NodeUUID)
		s.attachments[node] = append(s.attachments[node], attachment.Ref)
	}
	return s, nil
}

func uuidOf(machine object) string {
	return strings.ToLower(strings.TrimPrefix(machine.Fields.Spec.ProviderID, "vsphere://"))
}

// machineOf goes by the VM's name only if vCenter has lost its UUID, and only if one Machine has that name.
func (s *supervisor) machineOf(vm action.VM) (object, bool) {
	matching := rule.Where(s.machines, func(m object) bool {
		if vm.UUID == "" {
			return m.Name == vm.Name
		}
		return uuidOf(m) == vm.UUID
	})
	if len(matching) != 1 {
		return object{}, false
	}
	return matching[0], true
}
