package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	vimtypes "github.com/vmware/govmomi/vim25/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.NodeVMInaccessible,
		System:   rule.VCenter,
		Subject:  "the VM's name",
		Evidence: "vCenter has a Machine's VM as inaccessible, orphaned, invalid or disconnected",
		Remedy: "Replace the Machine and unregister the VM, once [the node is lost](heal.md#a-lost-node). " +
			"In a flood, stop CSI first and restart vpxd. Escalate anything else",
		Reads: append([]string{
			"machines." + action.CAPI, "clusters." + action.CAPI, "machinehealthchecks." + action.CAPI,
		}, driverReads...),
		DependsOn: []rule.System{rule.Etcd, rule.Webhooks, rule.CSI},
		Detect:    lostNodes,
	})
}

// mostAtOnce is how many lost nodes are taken for faults of their own.
const mostAtOnce = 5

// unreachableVM is a VM that is not connected. In each such state VM Operator refuses to delete it:
// https://github.com/vmware-tanzu/vm-operator/blob/main/pkg/providers/vsphere/vmprovider_vm.go
type unreachableVM struct {
	action.VM
	runtime vimtypes.VirtualMachineRuntimeInfo
}

func unreachableVMs(v *access.View) (found []unreachableVM, _ error) {
	vms, err := inventory(v)
	for _, vm := range vms {
		state := vm.Runtime.ConnectionState
		if action.Lost(state) || state == vimtypes.VirtualMachineConnectionStateDisconnected {
			lost := action.VM{Name: vm.Name, ID: vm.Self.Value, UUID: strings.ToLower(vm.Summary.Config.Uuid)}
			found = append(found, unreachableVM{lost, vm.Runtime})
		}
	}
	slices.SortFunc(found, func(a, b unreachableVM) int { return strings.Compare(a.Name, b.Name) })
	return found, err
}

// lostNodes goes by vCenter's word on each VM. An overloaded queue alone is no finding, since a burst clears by itself.
func lostNodes(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	vms, err := unreachableVMs(v)
	if err != nil || len(vms) == 0 {
		return nil, err
	}
	s, err := readSupervisor(ctx, v)
	if err != nil {
		return unattributed(vms, err)
	}
	return s.diagnose(ctx, vms)
}

// unattributed is what vCenter alone can say.
func unattributed(vms []unreachableVM, why error) (found []plan.Diagnosis, _ error) {
	for _, vm := range vms {
		evidence := fmt.Sprintf("vCenter has it as %s, and Kubernetes cannot be asked whether it is a node", vm.runtime.ConnectionState)
		d := plan.Escalate(vm.Name, evidence, "if it is, replace its Machine and unregister it",
			text.Command("govc", "vm.info", "VirtualMachine:"+vm.ID))
		found = append(found, d.Affecting("its cluster, and every tenant of this vCenter if CSI keeps retrying its volumes"))
	}
	if errors.Is(why, access.ErrNotConfigured) {
		return found, plan.Unseen("the Machines of those VMs: the target has no cluster")
	}
	return found, fmt.Errorf("the Machines of those VMs: %w", why)
}

// lostNode is an unreachable VM that is a node of this Supervisor.
type lostNode struct {
	unreachableVM
	machine action.Machine
}

func (n lostNode) cluster() client.ObjectKey {
	return client.ObjectKey{Namespace: n.machine.Namespace, Name: n.machine.Fields.Spec.ClusterName}
}

func (s *supervisor) diagnose(ctx context.Context, vms []unreachableVM) (found []plan.Diagnosis, unchecked error) {
	var nodes []lostNode
	var strangers []string
	for _, vm := range vms {
		machine, known := s.machineOf(vm.VM)
		if !known {
			strangers = append(strangers, vm.Name)
			continue
		}
		vm.UUID = uuidOf(machine)
		nodes = append(nodes, lostNode{vm, machine})
	}
	if len(strangers) > 0 {
		unchecked = plan.Unseen("VMs that vCenter cannot reach, and that match no Machine of this cluster: " + text.Some(strangers))
	}
	var replaceable []lostNode
	for _, node := range nodes {
		advice := s.obstacle(node, len(nodes))
		if advice == "" {
			replaceable = append(replaceable, node)
			continue
		}
		describe := s.Kubectl("describe", "clusters."+action.CAPI, "-n", node.cluster().Namespace, node.cluster().Name)
		d := plan.Escalate(node.Name, s.evidence(node), advice, describe)
		found = append(found, d.Affecting(s.affected(node)).Through(s.chain(node)...))
	}
	if len(replaceable) == 0 {
		return found, unchecked
	}
	// While a node that needs a person keeps the flood going, a restart of vpxd would gain nothing.
	repair, err := s.remedy(ctx, replaceable, len(found) == 0)
	return append(found, repair), errors.Join(unchecked, err)
}

// obstacle is the advice for a node that heal must not replace, or empty.
func (s *supervisor) obstacle(node lostNode, lost int) string {
	switch {
	case !action.Lost(node.runtime.ConnectionState):
		return "it may still be running and writing to its volumes: connect its ESXi host to vCenter again"
	case action.MayRun(node.runtime) != "":
		return "it is not powered off, so it may still be running and writing to its volumes: restore its storage"
	case lost > mostAtOnce:
		return fmt.Sprintf("%d nodes are lost, which looks like the loss of a datastore: restore that before replacing any", lost)
	}
	return s.capi.Obstacle(node.machine)
}

func (s *supervisor) evidence(node lostNode) string {
	evidence := fmt.Sprintf("vCenter has this node of cluster %s as %s, with %s", node.cluster(), node.runtime.ConnectionState,
		text.Count(len(s.attachmentsOf(node)), "attachment"))
	if len(s.overloaded) > 0 {
		evidence += ", and CSI's calls fail with " + action.Overloaded
	}
	return evidence
}

func (s *supervisor) affected(nodes ...lostNode) string {
	var clusters, namespaces []string
	for _, node := range nodes {
		clusters = append(clusters, node.cluster().String())
	}
	for _, failure := range s.overloaded {
		namespaces = append(namespaces, cmp.Or(failure.Namespace, "this cluster"))
	}
	who := "the volumes of cluster " + text.Some(rule.Distinct(clusters))
	if len(namespaces) > 0 {
		who += ", and every tenant of this vCenter; attachments are failing in " + text.Some(rule.Distinct(namespaces))
	}
	return who
}

// chain has a node's objects, and the attachments that its flood has reached.
func (s *supervisor) chain(node lostNode) []plan.Object {
	chain := []plan.Object{{Kind: "VM", Name: node.Name}, {Kind: "VirtualMachine", Namespace: node.machine.Namespace, Name: node.Name}}
	chain = append(chain, node.machine.Object())
	return append(slices.Concat(chain, volume.Objects(s.attachmentsOf(node)), volume.Objects(s.overloaded)), driverObject)
}
