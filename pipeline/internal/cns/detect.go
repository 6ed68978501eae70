// Package cns finds Kubernetes node VMs that vCenter cannot reach, and the flood of CSI calls that they cause.
package cns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

const (
	capiGroup  = "cluster.x-k8s.io"
	overloaded = "Too many outstanding operations"
)

type machineFields struct {
	Spec   struct{ ClusterName, ProviderID string }
	Status struct{ Phase string }
}

type attachmentFields struct {
	Spec   struct{ NodeUUID string }
	Status struct{ Error string }
}

type (
	machine    = access.Custom[machineFields]
	attachment = access.Custom[attachmentFields]
)

// lostNode is an inaccessible VM that is a Machine's.
type lostNode struct {
	machine machine
	vm      types.ManagedObjectReference
	name    string
	uuid    string
}

func listMachines(ctx context.Context, c client.Client) ([]machine, error) {
	return access.ListCustom[machineFields](ctx, c, capiGroup, "Machine")
}

func listAttachments(ctx context.Context, c client.Client) ([]attachment, error) {
	return access.ListCustom[attachmentFields](ctx, c, "cns.vmware.com", "CnsNodeVmAttachment")
}

func inaccessibleVMs(ctx context.Context, s *access.Systems) (vms []mo.VirtualMachine, err error) {
	err = s.WithVCenter(ctx, func(vim *vim25.Client) error {
		all, err := view.NewManager(vim).CreateContainerView(ctx, vim.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
		if err != nil {
			return err
		}
		return all.Retrieve(ctx, []string{"VirtualMachine"}, []string{"name", "summary.config.uuid", "runtime.connectionState"}, &vms)
	})
	return slices.DeleteFunc(vms, func(vm mo.VirtualMachine) bool {
		return vm.Runtime.ConnectionState != types.VirtualMachineConnectionStateInaccessible
	}), err
}

// Detect goes by vCenter's word on each VM. An overloaded queue alone is no finding, since a burst clears by itself.
func Detect(ctx context.Context, s *access.Systems) (diagnoses []plan.Diagnosis, err error) {
	vms, err := inaccessibleVMs(ctx, s)
	if err != nil || len(vms) == 0 {
		return nil, err
	}
	kube, err := s.Kube()
	if err != nil {
		return nil, fmt.Errorf("%d VMs are inaccessible, but Kubernetes cannot be asked about them: %v", len(vms), err)
	}
	machines, machinesErr := listMachines(ctx, kube)
	attachments, attachmentsErr := listAttachments(ctx, kube)
	paused, pausedErr := pausedClusters(ctx, kube)
	if err := errors.Join(machinesErr, attachmentsErr, pausedErr); err != nil {
		return nil, err
	}
	r := &remedy{Systems: s, kube: kube}
	r.flooded = slices.ContainsFunc(attachments, func(a attachment) bool { return strings.Contains(a.Fields.Status.Error, overloaded) })
	var findings []format.Finding
	for _, vm := range vms {
		uuid := vm.Summary.Config.Uuid
		i := slices.IndexFunc(machines, func(m machine) bool {
			return strings.EqualFold(m.Fields.Spec.ProviderID, "vsphere://"+uuid) || uuid == "" && m.GetName() == vm.Name
		})
		if i < 0 {
			continue
		}
		node := lostNode{machines[i], vm.Self, vm.Name, strings.TrimPrefix(machines[i].Fields.Spec.ProviderID, "vsphere://")}
		cluster := client.ObjectKey{Namespace: node.machine.GetNamespace(), Name: node.machine.Fields.Spec.ClusterName}
		evidence := fmt.Sprintf("vCenter has this node of cluster %s as inaccessible, with %d attachments", cluster, len(node.own(attachments)))
		if r.flooded {
			evidence += ", and CSI's calls fail with " + overloaded
		}
		if _, held := node.machine.GetAnnotations()[capiGroup+"/paused"]; held || slices.Contains(paused, cluster) {
			diagnoses = append(diagnoses, plan.Escalate(format.NodeVMInaccessible, vm.Name, evidence, "the cluster is paused: ask its owner to unpause it, then heal again"))
			continue
		}
		r.nodes = append(r.nodes, node)
		findings = append(findings, format.Finding{Cause: format.NodeVMInaccessible, Subject: vm.Name, Evidence: evidence})
	}
	if len(r.nodes) == 0 {
		return diagnoses, nil
	}
	// While a paused cluster's node keeps the flood going, a restart would gain nothing.
	r.flooded = r.flooded && len(diagnoses) == 0
	steps, err := r.steps(ctx)
	return append(diagnoses, plan.Diagnosis{Findings: findings, Steps: steps, Verify: r.verify}), err
}

// own chooses by node. In a flood, the attachments of healthy nodes have errors too.
func (n lostNode) own(attachments []attachment) []attachment {
	return slices.DeleteFunc(slices.Clone(attachments), func(a attachment) bool { return !strings.EqualFold(a.Fields.Spec.NodeUUID, n.uuid) })
}

func pausedClusters(ctx context.Context, c client.Client) (paused []client.ObjectKey, err error) {
	clusters, err := access.ListCustom[struct{ Spec struct{ Paused bool } }](ctx, c, capiGroup, "Cluster")
	for _, cluster := range clusters {
		if cluster.Fields.Spec.Paused {
			paused = append(paused, client.ObjectKeyFromObject(cluster))
		}
	}
	return paused, err
}
