// Package volume lists the attachments of volumes to nodes, of whichever kind a cluster has.
package volume

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Reads is what a rule reads by calling Attachments, and then some more.
func Reads(more ...string) []string {
	return append(more, "volumeattachments.storage.k8s.io", "cnsnodevmattachments.cns.vmware.com",
		"cnsnodevmbatchattachments.cns.vmware.com", "nodes")
}

// Attachment is a VolumeAttachment, a Supervisor's CnsNodeVmAttachment, or one volume of its CnsNodeVMBatchAttachment.
type Attachment struct {
	plan.Object
	// Volume is the PersistentVolume, or in a Supervisor the claim.
	Volume plan.Object
	// Node is empty in a Supervisor. UUID is the BIOS UUID of the node's VM, in lower case, if it is on vSphere.
	Node, UUID          string
	Attached, Detaching bool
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
var Attachments = access.Shared(func(ctx context.Context, v *access.View) ([]Attachment, error) {
	return list(ctx, v, access.Snapshot)
})

// Later is a second reading, for telling an error that lasts from one that the next retry clears.
var Later = access.Shared(func(ctx context.Context, v *access.View) ([]Attachment, error) {
	if !poll.Pause(ctx, v.SecondLook/2) {
		return nil, ctx.Err()
	}
	return list(ctx, v, func(v *access.View) (client.Client, error) { return v.Cluster() })
})

func list(ctx context.Context, v *access.View, source func(*access.View) (client.Client, error)) (all []Attachment, err error) {
	nodes, err := access.Nodes(v)
	if err != nil {
		return nil, err
	}
	c, _ := source(v) // The nodes have just been read, so the cluster answers.
	uuids := map[string]string{}
	for _, node := range nodes {
		if uuid, onVSphere := strings.CutPrefix(node.Spec.ProviderID, "vsphere://"); onVSphere {
			uuids[node.Name] = strings.ToLower(uuid)
		}
	}
	err = access.Pages(ctx, c, &storagev1.VolumeAttachmentList{}, func(page *storagev1.VolumeAttachmentList) {
		for _, a := range page.Items {
			all = append(all, Attachment{
				Object: plan.Object{Kind: "VolumeAttachment", Name: a.Name},
				Volume: plan.Object{Kind: "PersistentVolume", Name: ptr.Deref(a.Spec.Source.PersistentVolumeName, "")},
				Node:   a.Spec.NodeName, UUID: uuids[a.Spec.NodeName],
				Attached: a.Status.Attached, Detaching: a.DeletionTimestamp != nil,
				Since: ptr.Deref(a.DeletionTimestamp, a.CreationTimestamp).Time,
				Error: cmp.Or(a.Status.DetachError, a.Status.AttachError, &storagev1.VolumeError{}).Message,
			})
		}
	})
	supervised, supervisorErr := access.ListCustom[supervisorFields](ctx, c, "cns.vmware.com", "CnsNodeVmAttachment")
	for _, a := range supervised {
		metadata := a.Fields.Metadata
		all = append(all, Attachment{
			Object:   plan.Object{Kind: a.Kind, Namespace: a.Namespace, Name: a.Name},
			Volume:   plan.Object{Kind: "PersistentVolumeClaim", Namespace: a.Namespace, Name: a.Fields.Spec.VolumeName},
			UUID:     strings.ToLower(a.Fields.Spec.NodeUUID),
			Attached: a.Fields.Status.Attached, Detaching: metadata.DeletionTimestamp != nil,
			Since: ptr.Deref(metadata.DeletionTimestamp, metadata.CreationTimestamp).Time,
			Error: a.Fields.Status.Error,
		})
	}
	batches, batchesErr := access.ListCustom[batchFields](ctx, c, "cns.vmware.com", "CnsNodeVMBatchAttachment")
	for _, batch := range batches {
		all = append(all, ofBatch(batch, v.Now())...)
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
func Objects(attachments []Attachment) (objects []plan.Object) {
	for _, a := range attachments {
		objects = append(objects, a.Object)
	}
	return objects
}
