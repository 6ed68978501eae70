package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// vCenter's errors, as the CSI driver passes them on.
const (
	// Overloaded is its answer when its task queue is full.
	Overloaded = "Too many outstanding operations"
	// DeadSession is its answer to a call in a session that it has forgotten.
	DeadSession = "The session is not authenticated"
)

// The driver's names: https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/syncer/cnsoperator/types/types.go
const (
	cnsGroup            = "cns.vmware.com"
	attachmentFinalizer = cnsGroup
	claimFinalizer      = cnsGroup + "/pvc-protection"
	claimUsedBy         = cnsGroup + "/usedby-vm-"
	csiDriver           = "csi.vsphere.vmware.com"
)

// Attachment is a CnsNodeVmAttachment.
type Attachment = access.Custom[attachmentFields]

type attachmentFields struct {
	Metadata struct{ Finalizers []string }
	Spec     struct{ NodeUUID, VolumeName string }
	Status   struct{ Error string }
}

// Attachments lists them.
func Attachments(ctx context.Context, c client.Client, options ...client.ListOption) ([]Attachment, error) {
	return access.ListCustom[attachmentFields](ctx, c, cnsGroup, "CnsNodeVmAttachment", options...)
}

// VolumeError is the CSI driver's last error about one attachment.
type VolumeError struct {
	access.Ref
	Message string
}

// VolumeErrors are those of a whole cluster.
type VolumeErrors []VolumeError

// Having keeps the errors that have these words.
func (all VolumeErrors) Having(words string) (found VolumeErrors) {
	for _, e := range all {
		if strings.Contains(e.Message, words) {
			found = append(found, e)
		}
	}
	return found
}

// batchFields are those of a CnsNodeVMBatchAttachment, which has conditions both for itself and for each volume.
type batchFields struct {
	Status struct {
		Conditions []metav1.Condition
		Volumes    []struct {
			PersistentVolumeClaim struct{ Conditions []metav1.Condition }
		}
	}
}

// ListVolumeErrors reads each place where the driver leaves its errors. An older Supervisor has CnsNodeVmAttachments, a newer one
// has CnsNodeVMBatchAttachments, and every other cluster has VolumeAttachments.
func ListVolumeErrors(ctx context.Context, c client.Client) (VolumeErrors, error) {
	var all VolumeErrors
	add := func(ref access.Ref, messages ...string) {
		if message := strings.TrimSpace(strings.Join(messages, " ")); message != "" {
			all = append(all, VolumeError{ref, message})
		}
	}
	attachments, attachmentsErr := Attachments(ctx, c)
	for _, attachment := range attachments {
		add(attachment.Ref, attachment.Fields.Status.Error)
	}
	batches, batchesErr := access.ListCustom[batchFields](ctx, c, cnsGroup, "CnsNodeVMBatchAttachment")
	for _, batch := range batches {
		messages := failures(batch.Fields.Status.Conditions)
		for _, volume := range batch.Fields.Status.Volumes {
			messages = append(messages, failures(volume.PersistentVolumeClaim.Conditions)...)
		}
		add(batch.Ref, messages...)
	}
	plainErr := access.Pages(ctx, c, &storagev1.VolumeAttachmentList{}, func(page *storagev1.VolumeAttachmentList) {
		for _, attachment := range page.Items {
			for _, failure := range []*storagev1.VolumeError{attachment.Status.AttachError, attachment.Status.DetachError} {
				if failure != nil && attachment.Spec.Attacher == csiDriver {
					add(RefOf(&attachment), failure.Message)
				}
			}
		}
	})
	return all, errors.Join(attachmentsErr, batchesErr, plainErr)
}

func failures(conditions []metav1.Condition) (messages []string) {
	for _, condition := range conditions {
		if condition.Status == metav1.ConditionFalse {
			messages = append(messages, condition.Message)
		}
	}
	return messages
}

// noneFails returns an error while an attachment's error has these words.
func noneFails(ctx context.Context, c client.Client, words string) error {
	all, err := ListVolumeErrors(ctx, c)
	if failing := all.Having(words); len(failing) > 0 {
		return fmt.Errorf("attachment %s: %s", failing[0].Name, failing[0].Message)
	}
	return err
}

// AwaitSession waits until no attachment fails on a dead session.
type AwaitSession struct{ wait }

func (AwaitSession) Met(ctx context.Context, s *access.Systems) error {
	c, err := s.Kube()
	if err != nil {
		return err
	}
	return noneFails(ctx, c, DeadSession)
}

// Release does what the driver does for the attachments of a VM that is gone: it removes the driver's finalizer from each claim
// that nothing else uses, and then from the attachment. No new plan has this step, because the driver does both by itself.
// A journal of version 1 can have it.
type Release struct {
	disruptive
	Node Node `json:"node"`
}

func (a Release) held(all []Attachment) (held []Attachment) {
	for _, attachment := range a.Node.attachments(all) {
		if slices.Contains(attachment.Fields.Metadata.Finalizers, attachmentFinalizer) {
			held = append(held, attachment)
		}
	}
	return held
}

func (a Release) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	there, err := a.Node.VM.registered(ctx, s)
	if err != nil {
		return false, err
	}
	if there {
		return false, Changed("VM " + a.Node.VM.Name + " is still in the inventory")
	}
	c, err := s.Kube()
	if err != nil {
		return false, err
	}
	all, err := Attachments(ctx, c, client.InNamespace(a.Node.Machine.Namespace))
	return len(a.held(all)) > 0, err
}

func (a Release) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, err := s.Kube()
	if err != nil {
		return err
	}
	all, err := Attachments(ctx, c, client.InNamespace(a.Node.Machine.Namespace))
	if err != nil {
		return err
	}
	for _, attachment := range a.held(all) {
		claim := attachment.Fields.Spec.VolumeName
		shared := slices.ContainsFunc(all, func(other Attachment) bool {
			return other.Name != attachment.Name && other.Fields.Spec.VolumeName == claim
		})
		if !shared {
			if err := releaseClaim(ctx, s, save, Key{attachment.Namespace, claim}); err != nil {
				return fmt.Errorf("releasing claim %s: %w", claim, err)
			}
		}
		_, obj, err := read(ctx, s, attachment.Ref)
		if obj != nil {
			release := func(obj *unstructured.Unstructured) { controllerutil.RemoveFinalizer(obj, attachmentFinalizer) }
			err = patch(ctx, c, save, obj, release)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("releasing attachment %s: %w", attachment.Name, err)
		}
	}
	return nil
}

func releaseClaim(ctx context.Context, s *access.Systems, save Save, key Key) error {
	c, claim, err := get[corev1.PersistentVolumeClaim](ctx, s, key)
	if err != nil || !controllerutil.ContainsFinalizer(claim, claimFinalizer) {
		return client.IgnoreNotFound(err)
	}
	for annotation := range claim.Annotations {
		if strings.HasPrefix(annotation, claimUsedBy) {
			return nil
		}
	}
	return patch(ctx, c, save, claim, func(claim *corev1.PersistentVolumeClaim) { controllerutil.RemoveFinalizer(claim, claimFinalizer) })
}

func (Release) Commands(*access.Systems) []string { return nil }
