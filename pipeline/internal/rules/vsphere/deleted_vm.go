package vsphere

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/mo"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "attachment-on-deleted-vm",
		System:   rule.VCenter,
		Subject:  "the node's name",
		Evidence: "Detaching a VolumeAttachment fails with `wasn't found`, and vCenter has no VM with the node's UUID or name",
		Remedy:   "Escalate, since a VM that has only left this vCenter may still have the disk",
		Reads:    volume.Reads(),
		Detect:   detectDeletedVMs,
	})
}

func detectDeletedVMs(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	all, err := attachments(v)
	// The words are from https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/359.
	failing := rule.Where(volume.WithError(all, "wasn't found"), func(a volume.Attachment) bool { return a.Detaching && a.Node != "" })
	if len(failing) == 0 {
		return nil, err
	}
	vms, err := inventory(v)
	if err != nil {
		return nil, err
	}
	var nodes []string
	for _, a := range failing {
		exists := slices.ContainsFunc(vms, func(vm mo.VirtualMachine) bool {
			return vm.Name == a.Node || a.UUID != "" && strings.EqualFold(vm.Summary.Config.Uuid, a.UUID)
		})
		if !exists {
			nodes = append(nodes, a.Node)
		}
	}
	for _, node := range rule.Distinct(nodes) {
		found = append(found, releaseFrom(v, node, rule.Where(failing, func(a volume.Attachment) bool { return a.Node == node })))
	}
	return found, nil
}

func releaseFrom(v *access.View, node string, stale []volume.Attachment) plan.Diagnosis {
	evidence := fmt.Sprintf("vCenter has no VM of this node, and the driver keeps trying to detach volume %s from it: %s",
		volumesOf(stale), stale[0].Error)
	advice := "make sure that the VM was deleted, and not renamed or moved to another vCenter. " +
		"Then remove the finalizer of each attachment to this node, and of no other"
	commands := []string{"govc events -type VmRemovedEvent"}
	chain := append([]plan.Object{{Kind: "Node", Name: node}}, volume.Objects(stale)...)
	for _, a := range stale {
		commands = append(commands, v.Kubectl("patch", "volumeattachment", a.Name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`))
		chain = append(chain, a.Volume)
	}
	d := plan.Escalate(node, evidence, advice, commands...)
	return d.Affecting("those volumes, which cannot be deleted, and on older releases of Kubernetes the pods that need them").Through(chain...)
}
