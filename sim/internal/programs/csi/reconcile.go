package csi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

const finalizer = "cns.vmware.com"

type reconciler struct {
	kube    client.Client
	session *vsphere.Session
	log     *slog.Logger
	backoff workqueue.TypedRateLimiter[client.ObjectKey]

	operations operations
}

var errNoVM = errors.New("virtual machine wasn't found")

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	soon := reconcile.Result{RequeueAfter: 250 * time.Millisecond}
	var a api.CnsNodeVmAttachment
	if err := r.kube.Get(ctx, req.NamespacedName, &a); err != nil {
		r.backoff.Forget(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var err error
	switch {
	case a.DeletionTimestamp != nil:
		err = r.operations.observe("detach-volume", func() error { return r.detach(ctx, &a) })
	case !a.Status.Attached:
		err = r.operations.observe("attach-volume", func() error { return r.attach(ctx, &a) })
	}
	if client.IgnoreNotFound(err) == nil || ctx.Err() != nil {
		r.backoff.Forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	if apierrors.IsConflict(err) {
		return soon, nil
	}
	r.log.Error("reconcile failed", "attachment", req.NamespacedName, "error", err)
	if a.Status.Error == "" {
		r.warn(ctx, &a, err)
	}
	// A task's error holds a fresh opId, so this write always changes the object.
	a.Status.Error = err.Error()
	if r.kube.Update(ctx, &a) != nil {
		return soon, nil
	}
	if _, fromTask := errors.AsType[*vsphere.TaskError](err); fromTask {
		return reconcile.Result{RequeueAfter: r.backoff.When(req.NamespacedName)}, nil
	}
	return soon, nil
}

// warn leaves an event, which outlasts an error that the next try clears.
func (r *reconciler) warn(ctx context.Context, a *api.CnsNodeVmAttachment, failure error) {
	event := kube.Warning(a, "CnsNodeVmAttachment", finalizer, "NodeVMAttachFailed", failure.Error())
	if err := r.kube.Create(ctx, event); err != nil {
		r.log.Error("record an event", "error", err)
	}
}

func (r *reconciler) attach(ctx context.Context, a *api.CnsNodeVmAttachment) error {
	spec, err := r.spec(ctx, a)
	if err != nil {
		return err
	}
	if controllerutil.AddFinalizer(a, finalizer) {
		if err := r.kube.Update(ctx, a); err != nil {
			return err
		}
	}
	result, err := r.session.CNS(ctx, func(c *cns.Client) (*object.Task, error) { return c.AttachVolume(ctx, spec) })
	if err != nil {
		return fmt.Errorf("failed to attach cns volume: %q to node vm: %q. %w", spec[0].VolumeId.Id, a.Spec.NodeUUID, err)
	}
	a.Status = api.AttachmentStatus{Attached: true}
	a.Status.Metadata.VolumeID = spec[0].VolumeId.Id
	if attached, ok := result.(*cnstypes.CnsVolumeAttachResult); ok {
		a.Status.Metadata.DiskUUID = attached.DiskUUID
	}
	return r.kube.Update(ctx, a)
}

func (r *reconciler) detach(ctx context.Context, a *api.CnsNodeVmAttachment) error {
	if !controllerutil.ContainsFinalizer(a, finalizer) {
		return nil
	}
	spec, err := r.spec(ctx, a)
	switch {
	case errors.Is(err, errNoVM):
		// A VM that vCenter has lost counts as detached only once Kubernetes has let go of it too.
		var vms api.VirtualMachineList
		if err := r.kube.List(ctx, &vms, client.InNamespace(a.Namespace)); err != nil {
			return err
		}
		if slices.ContainsFunc(vms.Items, func(vm api.VirtualMachine) bool {
			return vm.Status.BiosUUID == a.Spec.NodeUUID && vm.DeletionTimestamp == nil
		}) {
			return err
		}
	case err != nil:
		return err
	default:
		if _, err := r.session.CNS(ctx, func(c *cns.Client) (*object.Task, error) { return c.DetachVolume(ctx, spec) }); err != nil {
			return fmt.Errorf("failed to detach cns volume: %q from node vm: %q. %w", spec[0].VolumeId.Id, a.Spec.NodeUUID, err)
		}
	}
	controllerutil.RemoveFinalizer(a, finalizer)
	return r.kube.Update(ctx, a)
}

// spec finds the attachment's VM and volume.
func (r *reconciler) spec(ctx context.Context, a *api.CnsNodeVmAttachment) ([]cnstypes.CnsVolumeAttachDetachSpec, error) {
	vm, err := findVM(ctx, r.session, a.Spec.NodeUUID)
	if errors.Is(err, errNoVM) {
		return nil, fmt.Errorf("failed to find the VM with UUID: %q. %w", a.Spec.NodeUUID, err)
	} else if err != nil {
		return nil, err
	}
	var claim corev1.PersistentVolumeClaim
	var volume corev1.PersistentVolume
	err = r.kube.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: a.Spec.VolumeName}, &claim)
	if err == nil {
		err = r.kube.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume)
	}
	if err != nil || volume.Spec.CSI == nil {
		return nil, fmt.Errorf("failed to get the volume id of PVC %q: %v", a.Spec.VolumeName, err)
	}
	return []cnstypes.CnsVolumeAttachDetachSpec{{VolumeId: cnstypes.CnsVolumeId{Id: volume.Spec.CSI.VolumeHandle}, Vm: vm}}, nil
}

// findVM returns errNoVM if vCenter has no VM with that BIOS UUID.
func findVM(ctx context.Context, session *vsphere.Session, uuid string) (vm types.ManagedObjectReference, _ error) {
	vim, err := session.Client(ctx)
	if err != nil {
		return vm, err
	}
	found, err := object.NewSearchIndex(vim).FindByUuid(ctx, nil, uuid, true, nil)
	if err != nil {
		return vm, err
	}
	if found == nil {
		return vm, errNoVM
	}
	return found.Reference(), nil
}
