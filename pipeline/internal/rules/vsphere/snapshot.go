package vsphere

import (
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/mo"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "snapshot-blocks-detach",
		System:   rule.VCenter,
		Subject:  "the VM's name",
		Evidence: "Detaching a volume fails with `Invalid configuration for device` or an error about snapshots, and the VM has a snapshot",
		Remedy:   "Escalate, since the snapshot is somebody's backup",
		Reads:    volume.Reads(),
		Detect:   detectSnapshots,
	})
}

func detectSnapshots(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := attachments(v)
	if err != nil {
		return nil, err
	}
	// The first wording is from https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/478.
	failing := rule.Where(all, func(a volume.Attachment) bool {
		return a.Detaching && (strings.Contains(a.Error, "Invalid configuration for device") ||
			strings.Contains(strings.ToLower(a.Error), "snapshot"))
	})
	return eachVM(v, failing, func(vm mo.VirtualMachine, held []volume.Attachment) *plan.Diagnosis {
		if vm.Snapshot == nil || len(vm.Snapshot.RootSnapshotList) == 0 {
			return nil
		}
		evidence := fmt.Sprintf("the VM has the snapshot %q, and volume %s cannot be detached from it: %s",
			vm.Snapshot.RootSnapshotList[0].Name, volumesOf(held), held[0].Error)
		advice := "ask whoever took the snapshot to remove it, and to leave nodes out of VM backups. Do not revert to it"
		d := plan.Escalate(vm.Name, evidence, advice, text.Command("govc", "snapshot.tree", "-D", "-vm.uuid", held[0].UUID))
		return new(d.Affecting("the pods that need those volumes, and any upgrade that replaces the node"))
	})
}
