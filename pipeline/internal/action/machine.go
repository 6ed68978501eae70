package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// The names that Cluster API and the CSI driver have everywhere.
const (
	CAPI = "cluster.x-k8s.io"
	// Overloaded is vCenter's error when its task queue is full.
	Overloaded = "Too many outstanding operations"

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

// Attachment is a CnsNodeVmAttachment.
type Attachment = access.Custom[attachmentFields]

type attachmentFields struct {
	Metadata struct{ Finalizers []string }
	Spec     struct{ NodeUUID string }
	Status   struct{ Error string }
}

// Attachments lists them.
func Attachments(ctx context.Context, c client.Client, options ...client.ListOption) ([]Attachment, error) {
	return access.ListCustom[attachmentFields](ctx, c, "cns.vmware.com", "CnsNodeVmAttachment", options...)
}

// Node is a Machine whose VM was found inaccessible.
type Node struct {
	VM      VM         `json:"vm"`
	Machine access.Ref `json:"machine"`
	Cluster string     `json:"cluster"`
}

// held chooses by node. In a flood, the attachments of healthy nodes have errors too.
func (n Node) held(all []Attachment) []Attachment {
	return slices.DeleteFunc(slices.Clone(all), func(a Attachment) bool {
		return n.VM.UUID == "" || !strings.EqualFold(a.Fields.Spec.NodeUUID, n.VM.UUID)
	})
}

// ReplaceMachine marks a Machine for remediation, or deletes it.
type ReplaceMachine struct {
	Node   Node `json:"node"`
	Delete bool `json:"delete,omitempty"`
}

func (a ReplaceMachine) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	c, machine, err := read(ctx, s, a.Node.Machine)
	if machine == nil || machine.GetUID() != a.Node.Machine.UID || machine.GetDeletionTimestamp() != nil {
		return false, err
	} else if _, marked := machine.GetAnnotations()[remediate]; marked && !a.Delete {
		return false, nil
	}
	clusters, err := access.ListCustom[MachineFields](ctx, c, CAPI, "Cluster", client.InNamespace(machine.GetNamespace()))
	if slices.ContainsFunc(clusters, func(c access.Custom[MachineFields]) bool { return c.Name == a.Node.Cluster && c.Fields.Paused() }) {
		return false, Changed("cluster " + a.Node.Cluster + " is now paused")
	}
	_, vmErr := a.Node.VM.registered(ctx, s)
	return true, cmp.Or(err, vmErr)
}

func (a ReplaceMachine) Do(ctx context.Context, s *access.Systems, save Save) error {
	if a.Delete {
		return remove(ctx, s, save, a.Node.Machine)
	}
	return merge(ctx, s, save, a.Node.Machine, `{"metadata":{"annotations":{"`+remediate+`":""}}}`)
}

func merge(ctx context.Context, s *access.Systems, save Save, ref access.Ref, patch string) error {
	c, obj, err := read(ctx, s, ref)
	if obj == nil || obj.GetUID() != ref.UID {
		return err
	}
	if err := keep(c, save, obj); err != nil {
		return err
	}
	return client.IgnoreNotFound(access.Merge(ctx, c, obj, patch))
}

func (a ReplaceMachine) Commands(s *access.Systems) []string {
	m := a.Node.Machine
	if a.Delete {
		return []string{s.Kubectl("delete", "machines."+CAPI, "-n", m.Namespace, m.Name, "--wait=false")}
	}
	return []string{s.Kubectl("annotate", "machines."+CAPI, "-n", m.Namespace, m.Name, remediate+"=")}
}

// Release removes the finalizers of a node's attachments, once its VM is gone.
type Release struct {
	Node Node `json:"node"`
	// Names are those that it had when the plan was made, for a person's commands.
	Names []string `json:"-"`
}

const noFinalizers = `{"metadata":{"finalizers":[]}}`

func (a Release) held(ctx context.Context, s *access.Systems) ([]Attachment, error) {
	c, err := s.Kube()
	if err != nil {
		return nil, err
	}
	all, err := Attachments(ctx, c, client.InNamespace(a.Node.Machine.Namespace))
	return slices.DeleteFunc(a.Node.held(all), func(a Attachment) bool { return len(a.Fields.Metadata.Finalizers) == 0 }), err
}

func (a Release) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	if there, err := a.Node.VM.registered(ctx, s); there || err != nil {
		return false, cmp.Or(err, errors.New("its VM is still in the inventory"))
	}
	held, err := a.held(ctx, s)
	return len(held) > 0, err
}

func (a Release) Do(ctx context.Context, s *access.Systems, save Save) error {
	held, err := a.held(ctx, s)
	for _, attachment := range held {
		err = errors.Join(err, merge(ctx, s, save, attachment.Ref, noFinalizers))
	}
	return err
}

func (a Release) Commands(s *access.Systems) []string {
	if len(a.Names) == 0 {
		return nil
	}
	return []string{s.Kubectl(slices.Concat([]string{"patch", "cnsnodevmattachments", "-n", a.Node.Machine.Namespace, "--type=merge", "-p", noFinalizers}, a.Names)...)}
}

// AwaitNodes waits until lost nodes are replaced and the driver is at work.
type AwaitNodes struct {
	wait
	Nodes  []Node `json:"nodes"`
	Driver Key    `json:"driver"`
	// Flood also waits until no attachment has vCenter's error.
	Flood bool `json:"flood,omitempty"`
}

func (a AwaitNodes) Met(ctx context.Context, s *access.Systems) error {
	c, driver, err := get[appsv1.Deployment](ctx, s, a.Driver)
	if err != nil || driver.Status.AvailableReplicas == 0 {
		return cmp.Or(err, errors.New("the CSI controller has no replica available"))
	}
	attachments, err := Attachments(ctx, c)
	for _, node := range a.Nodes {
		machines, listErr := access.ListCustom[MachineFields](ctx, c, CAPI, "Machine", client.InNamespace(node.Machine.Namespace))
		err = errors.Join(err, listErr)
		for _, m := range machines {
			// v1beta2 calls a Machine that is being updated in place Updating.
			phase := m.Fields.Status.Phase
			if m.UID == node.Machine.UID || m.Fields.Spec.ClusterName == node.Cluster && phase != "Running" && phase != "Updating" {
				return fmt.Errorf("machine %s is %s", m.Name, phase)
			}
		}
		if left := node.held(attachments); len(left) > 0 {
			return fmt.Errorf("attachment %s is still there", left[0].Name)
		}
	}
	for _, attachment := range attachments {
		if a.Flood && strings.Contains(attachment.Fields.Status.Error, Overloaded) {
			return fmt.Errorf("attachment %s: %s", attachment.Name, attachment.Fields.Status.Error)
		}
	}
	return err
}
