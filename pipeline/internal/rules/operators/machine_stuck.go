package operators

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "machine-stuck",
		System:   rule.Operators,
		Symptom:  true,
		Subject:  "the Machine, as NAMESPACE/NAME",
		Evidence: "A Machine of Cluster API has failed, or has been provisioning or deleting for half an hour",
		Reads:    []string{"machines.cluster.x-k8s.io"},
		Detect:   detectMachines,
	})
}

var machines = access.ListOf[action.MachineFields](action.CAPI, "Machine")

const machinePatience = 30 * time.Minute

func detectMachines(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := machines(v)
	if err == nil && len(all) == 0 {
		return nil, fmt.Errorf("%w: the cluster has no ClusterOperators or Machines", access.ErrNotConfigured)
	}
	for _, machine := range all {
		status := machine.Fields.Status
		age := v.Since(ptr.Deref(machine.Fields.Metadata.DeletionTimestamp, machine.Fields.Metadata.CreationTimestamp).Time)
		passing := slices.Contains([]string{"Pending", "Provisioning", "Provisioned", "Deleting"}, status.Phase)
		if status.Phase != "Failed" && (!passing || age < machinePatience) {
			continue
		}
		why := status.FailureMessage
		for _, c := range status.Conditions {
			if c.Status == metav1.ConditionFalse || c.Type == "Deleting" {
				why = cmp.Or(why, c.Message)
			}
		}
		id := machine.Object()
		evidence := strings.TrimSuffix(fmt.Sprintf("it is %s: %s", status.Phase, why), ": ")
		d := plan.Escalate(id.Subject(), evidence,
			"see its conditions, and delete no other Machine before you know that new ones can be made",
			v.Kubectl("describe", "machines.cluster.x-k8s.io", "-n", id.Namespace, id.Name))
		found = append(found, d.Affecting("its cluster").Through(id).
			Blaming(plan.AnyCauseIn(rule.VCenter), plan.AnyFindingOf(rule.PDBBlocksDrain)))
	}
	return found, err
}
