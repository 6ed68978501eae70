package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

const (
	// CAPI is Cluster API's group.
	CAPI      = "cluster.x-k8s.io"
	remediate = CAPI + "/remediate-machine"
)

// Node is a Machine whose VM was found lost.
type Node struct {
	VM      VM         `json:"vm"`
	Machine access.Ref `json:"machine"`
	Cluster string     `json:"cluster"`
}

// ReplaceMachine marks a Machine for remediation, or deletes it. Its VM must still be lost and off, and its node down for long enough.
type ReplaceMachine struct {
	Node   Node `json:"node"`
	Delete bool `json:"delete,omitempty"`
}

func (a ReplaceMachine) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	all, err := ListMachines(ctx, s.Kube, client.InNamespace(a.Node.Machine.Namespace))
	i := slices.IndexFunc(all.Machines, func(m Machine) bool { return m.UID == a.Node.Machine.UID })
	if err != nil || i < 0 {
		return nil, err
	}
	machine := all.Machines[i]
	if _, err := a.Node.VM.registered(ctx, s); err != nil {
		return nil, err
	}
	if obstacle := all.Obstacle(machine); obstacle != "" {
		return nil, Changed("Machine " + machine.Name + " is not replaced, because " + obstacle)
	}
	// A Machine that somebody else is replacing waits too, since the next step unregisters its VM.
	down, timeout := s.Since(machine.Fields.node().LastTransitionTime.Time), all.timeout(machine)
	if down < timeout {
		return nil, NotYet(fmt.Sprintf("the node of Machine %s has been down for %s, and has %s to come back",
			machine.Name, down.Round(time.Second), timeout))
	}
	_, marked := machine.Fields.Metadata.Annotations[remediate]
	if machine.Fields.Metadata.DeletionTimestamp != nil || marked && !a.Delete {
		return nil, nil
	}
	if a.Delete {
		return Delete{a.Node.Machine}.Prepare(ctx, s)
	}
	obj, err := read(ctx, s, a.Node.Machine)
	if obj == nil || obj.GetUID() != a.Node.Machine.UID {
		return nil, err
	}
	mark := patch(ctx, s.Kube, obj, func() { annotate(obj, remediate, "") })
	return func(save Save) error { return client.IgnoreNotFound(mark(save)) }, nil
}

func (a ReplaceMachine) Commands(s *access.Systems) []string {
	m := a.Node.Machine
	replace := s.Kubectl("annotate", "machines."+CAPI, "-n", m.Namespace, m.Name, remediate+"=")
	if a.Delete {
		replace = s.Kubectl("delete", "machines."+CAPI, "-n", m.Namespace, m.Name, "--wait=false")
	}
	return []string{replace, s.Kubectl("wait", "virtualmachines."+vmOperator, "-n", m.Namespace, a.Node.VM.Name,
		"--for=jsonpath={.metadata.deletionTimestamp}", "--timeout=10m")}
}

// AwaitNodes waits until lost nodes are replaced, the driver has let go of their attachments, and it is at work.
type AwaitNodes struct {
	wait
	Nodes  []Node `json:"nodes"`
	Driver Key    `json:"driver"`
	// Flood also waits until no attachment has vCenter's error.
	Flood bool `json:"flood,omitempty"`
}

func (a AwaitNodes) Met(ctx context.Context, s *access.Systems) error {
	driver, err := get[appsv1.Deployment](ctx, s, a.Driver)
	if err != nil {
		return err
	}
	if driver.Status.AvailableReplicas == 0 {
		return errors.New("the CSI controller has no replica available")
	}
	attachments, err := volume.List(ctx, s)
	if err != nil {
		return fmt.Errorf("listing the attachments: %w", err)
	}
	for _, node := range a.Nodes {
		if err := node.replaced(ctx, s.Kube, attachments); err != nil {
			return err
		}
	}
	if a.Flood {
		return noneFails(attachments, Overloaded)
	}
	return nil
}

func (n Node) replaced(ctx context.Context, c client.Client, attachments []volume.Attachment) error {
	here := client.InNamespace(n.Machine.Namespace)
	machines, err := access.ListCustom[MachineFields](ctx, c, CAPI, "Machine", here)
	if err != nil {
		return err
	}
	for _, m := range machines {
		// v1beta2 calls a Machine that is being updated in place Updating.
		phase := m.Fields.Status.Phase
		running := phase == "Running" || phase == "Updating"
		if m.UID == n.Machine.UID || m.Fields.Spec.ClusterName == n.Cluster && !running {
			return fmt.Errorf("machine %s is %s", m.Name, phase)
		}
	}
	// They are chosen by their node. In a flood, the attachments of healthy nodes have errors too.
	for _, attachment := range attachments {
		if n.VM.UUID != "" && strings.EqualFold(attachment.UUID, n.VM.UUID) {
			return fmt.Errorf("attachment %s is still there", attachment.Name)
		}
	}
	return nil
}
