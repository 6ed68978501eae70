package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "volume-on-stopped-vm",
		System:   rule.VCenter,
		Subject:  "the VM's name",
		Evidence: "A volume is wanted on another node, and the VM that has it attached is powered off",
		Remedy:   "Escalate, since only a person can say that the VM will not come back with the volume mounted",
		Reads:    volume.Reads("pods", "persistentvolumeclaims"),
		Detect:   detectStoppedVMs,
	})
}

func detectStoppedVMs(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := attachments(v)
	if len(all) == 0 {
		return nil, err
	}
	wanted, wantedErr := wantedOn(v, all)
	contested := rule.Where(all, func(a volume.Attachment) bool {
		elsewhere := slices.ContainsFunc(wanted[a.Volume], func(place string) bool { return place != a.UUID && place != a.Node })
		return a.Attached && (elsewhere || a.Failing())
	})
	found, err := eachVM(v, contested, func(vm mo.VirtualMachine, held []volume.Attachment) *plan.Diagnosis {
		if vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn {
			return nil
		}
		evidence := fmt.Sprintf("the VM is %s and still has volume %s, which is wanted on another node", vm.Runtime.PowerState,
			volumesOf(held))
		advice := "power it on so that it can let go, or else detach that one disk and keep its files. " +
			"Removing only the attachment's finalizer leaves the disk where it is"
		d := plan.Escalate(vm.Name, evidence, advice,
			text.Command("govc", "device.info", "-vm.uuid", held[0].UUID, "disk-*"), held[0].Describe(v))
		return new(d.Affecting("the pods that need those volumes"))
	})
	return found, errors.Join(wantedErr, err)
}

// wantedOn has the places where each volume is being waited for: a VM's UUID, or a node's name.
func wantedOn(v *access.View, all []volume.Attachment) (map[plan.Object][]string, error) {
	wanted := map[plan.Object][]string{}
	for _, a := range all {
		if a.Failing() && !a.Detaching {
			wanted[a.Volume] = append(wanted[a.Volume], a.UUID)
		}
	}
	// While one node has a volume, Kubernetes makes no attachment for the next, and only a pod shows that it is wanted.
	pods, podsErr := access.Pods(v)
	claims, claimsErr := access.Claims(v)
	waiting := rule.Where(pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodPending && pod.Spec.NodeName != "" && len(pod.Spec.Volumes) > 0
	})
	for _, claim := range claims {
		for _, pod := range waiting {
			if pod.Namespace == claim.Namespace && workload.Mounts(pod, claim.Name) &&
				!slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
				bound := plan.Object{Kind: "PersistentVolume", Name: claim.Spec.VolumeName}
				wanted[bound] = append(wanted[bound], pod.Spec.NodeName)
			}
		}
	}
	return wanted, errors.Join(podsErr, claimsErr)
}
