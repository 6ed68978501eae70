// Package cns finds Kubernetes node VMs that vCenter cannot reach, and the flood of CSI calls that they cause.
package cns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// inaccessibleVMs needs no slot in vCenter's task queue. govmomi follows the pages, and the view goes with the session.
func inaccessibleVMs(ctx context.Context, s *access.Systems) (lost []action.VM, err error) {
	var vms []mo.VirtualMachine
	err = s.WithVCenter(ctx, func(vim *vim25.Client) error {
		all, err := view.NewManager(vim).CreateContainerView(ctx, vim.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
		if vms = nil; err != nil {
			return err
		}
		return all.Retrieve(ctx, []string{"VirtualMachine"}, []string{"name", "summary.config.uuid", "runtime.connectionState"}, &vms)
	})
	for _, vm := range vms {
		if vm.Runtime.ConnectionState == types.VirtualMachineConnectionStateInaccessible {
			lost = append(lost, action.VM{Name: vm.Name, ID: vm.Self.Value, UUID: strings.ToLower(vm.Summary.Config.Uuid)})
		}
	}
	slices.SortFunc(lost, func(a, b action.VM) int { return strings.Compare(a.Name, b.Name) })
	return lost, err
}

// Detect goes by vCenter's word on each VM. An overloaded queue alone is no finding, since a burst clears by itself.
func Detect(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	vms, err := inaccessibleVMs(ctx, v.Systems)
	if err != nil || len(vms) == 0 {
		return nil, err
	}
	s := &supervisor{View: v}
	if err := s.read(ctx); err != nil {
		return unattributed(vms, err)
	}
	return s.diagnose(ctx, vms)
}

// unattributed is what vCenter alone can say.
func unattributed(vms []action.VM, why error) (diagnoses []plan.Diagnosis, _ error) {
	for _, vm := range vms {
		diagnoses = append(diagnoses, plan.Escalate(format.NodeVMInaccessible, vm.Name, "vCenter has it as inaccessible, and Kubernetes cannot be asked whether it is a node",
			"if it is, replace its Machine and unregister it", text.Command("govc", "vm.info", "VirtualMachine:"+vm.ID),
		).Affecting("its cluster, and every tenant of this vCenter if CSI keeps retrying its volumes"))
	}
	if errors.Is(why, access.ErrNotConfigured) {
		return diagnoses, plan.Unseen("the Machines of those VMs: the target has no cluster")
	}
	return diagnoses, fmt.Errorf("the Machines of those VMs: %w", why)
}

// mostAtOnce is how many lost VMs are taken for faults of their own.
const mostAtOnce = 5

type object = access.Custom[action.MachineFields]

// supervisor is what Kubernetes knows.
type supervisor struct {
	*access.View
	kube client.Client
	// machines are by their VM's UUID, and by name: vCenter may have lost an inaccessible VM's UUID.
	machines map[string]object
	paused   map[client.ObjectKey]bool
	// attachments has their names, by their node's UUID.
	attachments map[string][]string
	// flooded has the namespaces in which an attachment shows vCenter's error.
	flooded map[string]bool
}

func uuidOf(machine object) string {
	return strings.ToLower(strings.TrimPrefix(machine.Fields.Spec.ProviderID, "vsphere://"))
}

func (s *supervisor) read(ctx context.Context) (err error) {
	if s.kube, err = s.Cluster(); err != nil {
		return err
	}
	s.machines, s.paused, s.attachments, s.flooded = map[string]object{}, map[client.ObjectKey]bool{}, map[string][]string{}, map[string]bool{}
	machines, machinesErr := access.ListCustom[action.MachineFields](ctx, s.kube, action.CAPI, "Machine")
	for _, m := range machines {
		if _, twice := s.machines[m.Name]; twice {
			s.machines[m.Name] = object{} // The name alone cannot say which.
		} else {
			s.machines[m.Name] = m
		}
		s.machines[uuidOf(m)] = m
	}
	clusters, clustersErr := access.ListCustom[action.MachineFields](ctx, s.kube, action.CAPI, "Cluster")
	for _, cluster := range clusters {
		s.paused[cluster.Key()] = cluster.Fields.Paused()
	}
	attachments, attachmentsErr := action.Attachments(ctx, s.kube)
	for _, a := range attachments {
		node := strings.ToLower(a.Fields.Spec.NodeUUID)
		if s.attachments[node] = append(s.attachments[node], a.Name); strings.Contains(a.Fields.Status.Error, action.Overloaded) {
			s.flooded[a.Namespace] = true
		}
	}
	return cmp.Or(machinesErr, clustersErr, attachmentsErr)
}

func (s *supervisor) diagnose(ctx context.Context, vms []action.VM) (diagnoses []plan.Diagnosis, err error) {
	var repair plan.Diagnosis
	var lost []action.Node
	var affected []string
	for _, vm := range vms {
		machine := s.machines[cmp.Or(vm.UUID, vm.Name)]
		if machine.Name == "" {
			err = errors.Join(err, plan.Unseen("VM "+vm.Name+" is inaccessible, and cannot be matched to a Machine of this cluster"))
			continue
		}
		vm.UUID = uuidOf(machine)
		cluster := client.ObjectKey{Namespace: machine.Namespace, Name: machine.Fields.Spec.ClusterName}
		evidence := fmt.Sprintf("vCenter has this node of cluster %s as inaccessible, with %d attachments", cluster, len(s.attachments[vm.UUID]))
		if len(s.flooded) > 0 {
			evidence += ", and CSI's calls fail with " + action.Overloaded
		}
		escalate := func(advice string) {
			diagnoses = append(diagnoses, plan.Escalate(format.NodeVMInaccessible, vm.Name, evidence, advice,
				s.Kubectl("describe", "clusters."+action.CAPI, "-n", cluster.Namespace, cluster.Name)).Affecting(s.affected(cluster.String())))
		}
		_, optedOut := machine.Fields.Metadata.Annotations[action.CAPI+"/skip-remediation"]
		switch _, controlPlane := machine.Fields.Metadata.Labels[action.CAPI+"/control-plane"]; {
		case machine.Fields.Paused() || s.paused[cluster]:
			escalate("the cluster is paused: ask its owner to unpause it, then heal again")
		case optedOut:
			escalate("its owner has marked it skip-remediation: ask them")
		case len(vms) > mostAtOnce:
			escalate(fmt.Sprintf("%d VMs are inaccessible, which looks like the loss of a datastore: restore that before replacing any", len(vms)))
		case controlPlane:
			escalate("it is a control-plane node: check that cluster's etcd quorum before replacing it")
		default:
			lost, affected = append(lost, action.Node{VM: vm, Machine: machine.Ref, Cluster: cluster.Name}), append(affected, cluster.String())
			repair.Findings = append(repair.Findings, format.Finding{Cause: format.NodeVMInaccessible, Subject: vm.Name, Evidence: evidence})
		}
	}
	if len(lost) == 0 {
		return diagnoses, err
	}
	// While a node that needs a person keeps the flood going, a restart would gain nothing.
	repair, planErr := s.remedy(ctx, repair.Affecting(s.affected(affected...)), lost, len(s.flooded) > 0 && len(diagnoses) == 0)
	return append(diagnoses, repair), errors.Join(err, planErr)
}

func (s *supervisor) affected(clusters ...string) string {
	who := "the volumes of cluster " + text.Some(slices.Compact(slices.Sorted(slices.Values(clusters))))
	if len(s.flooded) > 0 {
		who += ", and every tenant of this vCenter; attachments are failing in " + text.Some(slices.Sorted(maps.Keys(s.flooded)))
	}
	return who
}
