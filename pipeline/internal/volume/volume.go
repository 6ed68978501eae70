// Package volume lists the attachments of volumes to nodes, of whichever kind a cluster has.
package volume

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Reads is what a rule reads by calling Attachments, and then some more.
func Reads(more ...string) []string {
	return append(more, "volumeattachments.storage.k8s.io", "cnsnodevmattachments.cns.vmware.com",
		"cnsnodevmbatchattachments.cns.vmware.com", "nodes")
}

// Attachment is a VolumeAttachment, a Supervisor's CnsNodeVmAttachment, or one volume of its CnsNodeVMBatchAttachment.
type Attachment struct {
	access.Object
	// Volume is the PersistentVolume, or in a Supervisor the claim.
	Volume access.Object
	// Node is empty in a Supervisor. UUID is the BIOS UUID of the node's VM, in lower case, if it is on vSphere.
	Node, UUID          string
	Attached, Detaching bool
	// OtherDriver is true if the driver is not vSphere's.
	OtherDriver bool
	// Since is when the attaching or the detaching was asked for, and Error is the driver's last error.
	Since time.Time
	Error string
}

type supervisorFields struct {
	Metadata struct {
		CreationTimestamp metav1.Time
		DeletionTimestamp *metav1.Time
	}
	Spec   struct{ NodeUUID, VolumeName string }
	Status struct {
		Attached bool
		Error    string
	}
}

// Attachments is read at most once in each look.
var Attachments = access.Shared(withUUIDs)

// Later is a second reading, for telling an error that lasts from one that the next retry clears.
var Later = access.Shared(func(ctx context.Context, v *access.View) ([]Attachment, error) {
	if !poll.Pause(ctx, v.SecondLook/2) {
		return nil, ctx.Err()
	}
	return withUUIDs(ctx, v)
})

func withUUIDs(ctx context.Context, v *access.View) ([]Attachment, error) {
	nodes, err := access.Nodes(v)
	if err != nil {
		return nil, err
	}
	uuids := map[string]string{}
	for _, node := range nodes {
		if uuid, onVSphere := strings.CutPrefix(node.Spec.ProviderID, "vsphere://"); onVSphere {
			uuids[node.Name] = strings.ToLower(uuid)
		}
	}
	all, err := List(ctx, v.Systems)
	for i, a := range all {
		if a.Node != "" {
			all[i].UUID = uuids[a.Node]
		}
	}
	return all, err
}

// List reads the attachments as they are now. It leaves out the UUID of a VolumeAttachment's node.
func List(ctx context.Context, s *access.Systems) (all []Attachment, err error) {
	err = access.Each(ctx, s.Kube, &storagev1.VolumeAttachmentList{}, func(a *storagev1.VolumeAttachment) {
		all = append(all, Attachment{
			Object: access.Object{Kind: "VolumeAttachment", Name: a.Name},
			Volume: access.Object{Kind: "PersistentVolume", Name: ptr.Deref(a.Spec.Source.PersistentVolumeName, "")},
			Node:   a.Spec.NodeName, OtherDriver: a.Spec.Attacher != "csi.vsphere.vmware.com",
			Attached: a.Status.Attached, Detaching: a.DeletionTimestamp != nil,
			Since: ptr.Deref(a.DeletionTimestamp, a.CreationTimestamp).Time,
			Error: cmp.Or(a.Status.DetachError, a.Status.AttachError, &storagev1.VolumeError{}).Message,
		})
	})
	supervised, supervisorErr := access.ListCustom[supervisorFields](ctx, s.Kube, "cns.vmware.com", "CnsNodeVmAttachment")
	for _, a := range supervised {
		metadata := a.Fields.Metadata
		all = append(all, Attachment{
			Object:   a.Object(),
			Volume:   access.Object{Kind: "PersistentVolumeClaim", Namespace: a.Namespace, Name: a.Fields.Spec.VolumeName},
			UUID:     strings.ToLower(a.Fields.Spec.NodeUUID),
			Attached: a.Fields.Status.Attached, Detaching: metadata.DeletionTimestamp != nil,
			Since: ptr.Deref(metadata.DeletionTimestamp, metadata.CreationTimestamp).Time,
			Error: a.Fields.Status.Error,
		})
	}
	batches, batchesErr := access.ListCustom[batchFields](ctx, s.Kube, "cns.vmware.com", "CnsNodeVMBatchAttachment")
	for _, batch := range batches {
		all = append(all, ofBatch(batch, s.Now())...)
	}
	return all, errors.Join(err, supervisorErr, batchesErr)
}

// Pending is true while the attaching or the detaching is not done.
func (a Attachment) Pending() bool { return a.Detaching || !a.Attached }

// Failing is true if it is pending, and the driver has reported an error.
func (a Attachment) Failing() bool { return a.Pending() && a.Error != "" }

// Describe is the command that shows the attachment.
func (a Attachment) Describe(v *access.View) string {
	if a.Namespace == "" {
		return v.Kubectl("describe", strings.ToLower(a.Kind), a.Name)
	}
	return v.Kubectl("describe", strings.ToLower(a.Kind), "-n", a.Namespace, a.Name)
}

// Objects names some attachments in a chain.
func Objects(attachments []Attachment) (objects []access.Object) {
	for _, a := range attachments {
		objects = append(objects, a.Object)
	}
	return objects
}

// WithError keeps the attachments on which vSphere's driver has left an error with these words.
func WithError(all []Attachment, words string) []Attachment {
	return slices.DeleteFunc(slices.Clone(all), func(a Attachment) bool { return a.OtherDriver || !strings.Contains(a.Error, words) })
}
