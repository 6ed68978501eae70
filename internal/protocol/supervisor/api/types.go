// Package api holds the Supervisor's custom resources, with the fields that the simulation uses.
package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API groups.
var (
	CNS        = schema.GroupVersion{Group: "cns.vmware.com", Version: "v1alpha1"}
	VMOperator = schema.GroupVersion{Group: "vmoperator.vmware.com", Version: "v1alpha2"}
)

// VolumeGate keeps a pod from being scheduled until its claims are attached.
const VolumeGate = "cns.vmware.com/volumes-attached"

// AddToScheme registers the types.
func AddToScheme(s *runtime.Scheme) {
	s.AddKnownTypes(CNS, &CnsNodeVmAttachment{}, &CnsNodeVmAttachmentList{})
	s.AddKnownTypes(VMOperator, &VirtualMachine{}, &VirtualMachineList{})
	metav1.AddToGroupVersion(s, CNS)
	metav1.AddToGroupVersion(s, VMOperator)
}

// CnsNodeVmAttachment asks for a claim's volume to be attached to a VM.
type CnsNodeVmAttachment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              AttachmentSpec   `json:"spec"`
	Status            AttachmentStatus `json:"status"`
}

// AttachmentSpec names the VM by its BIOS UUID, and the claim.
type AttachmentSpec struct {
	NodeUUID   string `json:"nodeuuid"`
	VolumeName string `json:"volumename"`
}

// AttachmentStatus is written by the CSI controller.
type AttachmentStatus struct {
	Attached bool   `json:"attached"`
	Error    string `json:"error,omitempty"`
	Metadata struct {
		VolumeID string `json:"cnsVolumeId,omitempty"`
		DiskUUID string `json:"diskUUID,omitempty"`
	} `json:"metadata,omitzero"`
}

// VirtualMachine is a VM in vCenter that VM Operator keeps.
type VirtualMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// ImageName is empty in a Supervisor that has no content library.
		ImageName string   `json:"imageName,omitempty"`
		Volumes   []Volume `json:"volumes,omitempty"`
	} `json:"spec"`
	Status VMStatus `json:"status"`
}

// Volume is a claim that a VM wants attached.
type Volume struct {
	Name string `json:"name"`
}

// VMStatus mirrors vCenter.
type VMStatus struct {
	BiosUUID        string `json:"biosUUID,omitempty"`
	ConnectionState string `json:"connectionState,omitempty"`
	PowerState      string `json:"powerState,omitempty"`
	Error           string `json:"error,omitempty"`
}

// The power states of a VM.
const (
	PoweredOn  = "PoweredOn"
	PoweredOff = "PoweredOff"
)

// Lists reports whether the VM wants a claim's volume attached.
func (vm *VirtualMachine) Lists(claim string) bool {
	return slices.Contains(vm.Spec.Volumes, Volume{Name: claim})
}

// Connected reports whether vCenter can reach the VM.
func (vm *VirtualMachine) Connected() bool { return vm.Status.ConnectionState == "connected" }

// CnsNodeVmAttachmentList is a list of attachments.
type CnsNodeVmAttachmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []CnsNodeVmAttachment `json:"items"`
}

// VirtualMachineList is a list of VMs.
type VirtualMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []VirtualMachine `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (a *CnsNodeVmAttachment) DeepCopyObject() runtime.Object {
	out := *a
	out.ObjectMeta = *a.DeepCopy()
	return &out
}

// DeepCopyObject implements runtime.Object.
func (vm *VirtualMachine) DeepCopyObject() runtime.Object {
	out := *vm
	out.ObjectMeta, out.Spec.Volumes = *vm.DeepCopy(), slices.Clone(vm.Spec.Volumes)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *CnsNodeVmAttachmentList) DeepCopyObject() runtime.Object {
	return &CnsNodeVmAttachmentList{l.TypeMeta, *l.DeepCopy(), copyItems(l.Items)}
}

// DeepCopyObject implements runtime.Object.
func (l *VirtualMachineList) DeepCopyObject() runtime.Object {
	return &VirtualMachineList{l.TypeMeta, *l.DeepCopy(), copyItems(l.Items)}
}

func copyItems[T any, P interface {
	*T
	runtime.Object
}](items []T) []T {
	out := make([]T, len(items))
	for i := range items {
		out[i] = *P(&items[i]).DeepCopyObject().(P)
	}
	return out
}
