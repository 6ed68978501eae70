package action

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

const (
	// CAPI is Cluster API's group.
	CAPI      = "cluster.x-k8s.io"
	remediate = CAPI + "/remediate-machine"
)

// MachineFields are those that are the same in v1beta1 and v1beta2, of a Machine, its Cluster and its health check.
type MachineFields struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     struct {
		ClusterName, ProviderID string
		Paused                  bool
		Selector                metav1.LabelSelector
	}
	Status struct{ Phase string }
}

// Paused is true by either of Cluster API's two ways.
func (f MachineFields) Paused() bool {
	_, annotated := f.Metadata.Annotations[CAPI+"/paused"]
	return annotated || f.Spec.Paused
}

// Node is a Machine whose VM was found lost.
type Node struct {
	VM      VM         `json:"vm"`
	Machine access.Ref `json:"machine"`
	Cluster string     `json:"cluster"`
}

// attachments chooses by node. In a flood, the attachments of healthy nodes have errors too.
func (n Node) attachments(all []Attachment) (own []Attachment) {
	for _, attachment := range all {
		if n.VM.UUID != "" && strings.EqualFold(attachment.Fields.Spec.NodeUUID, n.VM.UUID) {
			own = append(own, attachment)
		}
	}
	return own
}

// ReplaceMachine marks a Machine for remediation, or deletes it. Its VM must still be lost, and its cluster not paused.
type ReplaceMachine struct {
	Node   Node `json:"node"`
	Delete bool `json:"delete,omitempty"`
}

func (a ReplaceMachine) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	c, machine, err := read(ctx, s, a.Node.Machine)
	if machine == nil || machine.GetUID() != a.Node.Machine.UID || machine.GetDeletionTimestamp() != nil {
		return false, err
	}
	_, marked := machine.GetAnnotations()[remediate]
	if marked && !a.Delete {
		return false, nil
	}
	clusters, err := access.ListCustom[MachineFields](ctx, c, CAPI, "Cluster", client.InNamespace(machine.GetNamespace()))
	if err != nil {
		return false, err
	}
	for _, cluster := range clusters {
		if cluster.Name == a.Node.Cluster && cluster.Fields.Paused() {
			return false, Changed("cluster " + a.Node.Cluster + " is now paused")
		}
	}
	_, err = a.Node.VM.registered(ctx, s)
	return err == nil, err
}

func (a ReplaceMachine) Do(ctx context.Context, s *access.Systems, save Save) error {
	if a.Delete {
		return Delete{a.Node.Machine}.Do(ctx, s, save)
	}
	c, machine, err := read(ctx, s, a.Node.Machine)
	if machine == nil || machine.GetUID() != a.Node.Machine.UID {
		return err
	}
	return client.IgnoreNotFound(patch(ctx, c, save, machine, func(m *unstructured.Unstructured) { annotate(m, remediate, "") }))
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
	c, driver, err := get[appsv1.Deployment](ctx, s, a.Driver)
	if err != nil {
		return err
	}
	if driver.Status.AvailableReplicas == 0 {
		return errors.New("the CSI controller has no replica available")
	}
	for _, node := range a.Nodes {
		if err := node.replaced(ctx, c); err != nil {
			return err
		}
	}
	if a.Flood {
		return noneFails(ctx, c, Overloaded)
	}
	return nil
}

func (n Node) replaced(ctx context.Context, c client.Client) error {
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
	all, err := Attachments(ctx, c, here)
	if left := n.attachments(all); len(left) > 0 {
		return fmt.Errorf("attachment %s is still there", left[0].Name)
	}
	return err
}
