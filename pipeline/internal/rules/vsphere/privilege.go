package vsphere

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vmware/govmomi/event"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "csi-privilege-missing",
		System:   rule.CSI,
		Subject:  "the driver's Deployment, as NAMESPACE/NAME",
		Evidence: "Attaching or detaching a volume fails with `NoPermission`",
		Remedy:   "Escalate, since only vCenter's administrator should change a role",
		Reads:    driverReads,
		Detect:   detectMissingPrivilege,
	})
}

const deniedEvent = "com.vmware.vc.authorization.NoPermission"

func detectMissingPrivilege(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	state, err := inspectDriver(v)
	if err != nil {
		return nil, err
	}
	// CNS gives the fault's name, as in https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/292, and vpxd its message.
	denied := slices.Concat(volume.WithError(state.attachments, "NoPermission"),
		volume.WithError(state.attachments, "Permission to perform this operation was denied"))
	if len(denied) == 0 {
		return nil, nil
	}
	evidence := "vCenter denies the driver's calls: " + denied[0].Error
	if v.VCenter != nil {
		var latest string
		latest, err = latestDenial(ctx, v)
		if latest != "" {
			evidence += ". vCenter's latest denial is: " + latest
		}
	}
	advice := "give the role of the driver's account the one privilege that it lacks, and do not make the account an administrator. " +
		"A detach needs Cns.Searchable on the root, and VirtualMachine.Config.AddRemoveDevice on the node's VM"
	d := plan.Escalate(driverSubject, evidence, advice,
		"govc events -type "+deniedEvent+" -type RoleUpdatedEvent", "govc permissions.ls /", "govc role.update -a ROLE PRIVILEGE")
	// The same volume cannot be attached elsewhere while its detach is denied.
	held := rule.Where(state.attachments, func(a volume.Attachment) bool {
		return slices.ContainsFunc(denied, func(other volume.Attachment) bool { return other.Volume == a.Volume })
	})
	d = d.Affecting("every pod whose volume has to move to another node")
	return []plan.Diagnosis{d.Through(append(volume.Objects(held), driverObject)...)}, err
}

// latestDenial is empty if vCenter has no such event from the last ten minutes.
func latestDenial(ctx context.Context, v *access.View) (message string, err error) {
	filter := types.EventFilterSpec{
		EventTypeId: []string{deniedEvent}, Time: &types.EventFilterSpecByTime{BeginTime: new(v.Now().Add(-10 * time.Minute))},
	}
	err = v.WithVCenter(ctx, func(vim *vim25.Client) error {
		events, err := event.NewManager(vim).QueryEvents(ctx, filter)
		if err != nil {
			return fmt.Errorf("reading vCenter's events: %w", err)
		}
		event.Sort(events)
		if len(events) > 0 {
			message = events[len(events)-1].GetEvent().FullFormattedMessage
		}
		return nil
	})
	return message, err
}
