package csi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// Vanilla is the driver of a cluster whose own nodes are VMs, together with its external-attacher. The errors are worded as in
// https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/csi/service/vanilla/controller.go.
var Vanilla = program.Image{Name: "vsphere-csi-driver", Tags: fixture.VanillaCSIVersions, Main: runVanilla}

const (
	attacherFinalizer = "external-attacher/csi-vsphere-vmware-com"
	// nodeIDAnnotation keeps the node's id for a detach that comes after the Node has gone.
	nodeIDAnnotation = "csi.alpha.kubernetes.io/node-id"
	// attacherRetry is the pause after a failure. In production it grows to five minutes.
	attacherRetry = 500 * time.Millisecond
)

var errNoNode = errors.New("node wasn't found")

type attacher struct {
	client.Client
	session    *vsphere.Session
	log        *slog.Logger
	operations operations
	// forgetsLostVMs takes a volume for detached if vCenter no longer has its VM.
	forgetsLostVMs bool
	// failed has when each attachment last failed. Only one pass runs at a time.
	failed map[types.UID]time.Time
}

func runVanilla(ctx context.Context, p *program.Process) error {
	session, err := vsphere.FromSecret(p)
	if err != nil {
		return err
	}
	m, _, err := p.Manager(manager.Options{Client: program.OwnWrites()})
	if err != nil {
		return err
	}
	a := &attacher{
		Client: m.GetClient(), session: session, log: p.Log(), operations: serveMetrics(ctx, p),
		forgetsLostVMs: p.Tag != fixture.StuckDetachCSI, failed: map[types.UID]time.Time{},
	}
	if err := program.PerCluster(m, "attacher", &storagev1.VolumeAttachment{}, &corev1.PersistentVolume{}).Complete(a); err != nil {
		return err
	}
	return m.Start(ctx)
}

func (a *attacher) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, _ error) {
	var attachments storagev1.VolumeAttachmentList
	var volumes corev1.PersistentVolumeList
	if err := errors.Join(a.List(ctx, &attachments), a.List(ctx, &volumes)); err != nil {
		return result, fmt.Errorf("list the attachments and their volumes: %w", err)
	}
	var errs []error
	for _, volume := range volumes.Items {
		if volume.Spec.CSI == nil || volume.Spec.CSI.Driver != driverName {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(attachments.Items), func(attachment storagev1.VolumeAttachment) bool {
			return ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "") != volume.Name
		})
		errs = append(errs, a.protect(ctx, &volume, len(own) > 0))
		for _, attachment := range own {
			if attachment.DeletionTimestamp != nil || !attachment.Status.Attached {
				result.RequeueAfter = attacherRetry
				errs = append(errs, a.carryOut(ctx, &attachment, volume.Spec.CSI.VolumeHandle))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// protect keeps a PersistentVolume from going while it has an attachment.
func (a *attacher) protect(ctx context.Context, volume *corev1.PersistentVolume, attached bool) error {
	deleting := volume.DeletionTimestamp != nil
	if attached && !deleting && controllerutil.AddFinalizer(volume, attacherFinalizer) ||
		!attached && deleting && controllerutil.RemoveFinalizer(volume, attacherFinalizer) {
		return client.IgnoreNotFound(a.Update(ctx, volume))
	}
	return nil
}

// carryOut tries to attach or detach, and leaves a failure in the attachment's status.
func (a *attacher) carryOut(ctx context.Context, attachment *storagev1.VolumeAttachment, id string) error {
	if time.Since(a.failed[attachment.UID]) < attacherRetry {
		return nil
	}
	operation, do, lastError := "attach", a.attach, &attachment.Status.AttachError
	if attachment.DeletionTimestamp != nil {
		operation, do, lastError = "detach", a.detach, &attachment.Status.DetachError
	}
	delete(a.failed, attachment.UID)
	err := a.operations.observe(operation+"-volume", func() error { return do(ctx, attachment, id) })
	if _, fromKubernetes := errors.AsType[*apierrors.StatusError](err); err == nil || fromKubernetes {
		return client.IgnoreNotFound(err)
	}
	a.failed[attachment.UID] = time.Now()
	a.log.Error("failed to "+operation, "attachment", attachment.Name, "error", err)
	*lastError = &storagev1.VolumeError{Time: metav1.Now(), Message: "rpc error: code = Internal desc = " + err.Error()}
	return client.IgnoreNotFound(a.Status().Update(ctx, attachment))
}

func (a *attacher) attach(ctx context.Context, attachment *storagev1.VolumeAttachment, id string) error {
	node := attachment.Spec.NodeName
	uuid, err := a.uuidOf(ctx, node)
	var spec []cnstypes.CnsVolumeAttachDetachSpec
	if err == nil {
		spec, err = a.spec(ctx, uuid, id)
	}
	if err != nil {
		return noMachine(node, err)
	}
	if controllerutil.AddFinalizer(attachment, attacherFinalizer) {
		metav1.SetMetaDataAnnotation(&attachment.ObjectMeta, nodeIDAnnotation, uuid)
		if err := a.Update(ctx, attachment); err != nil {
			return err
		}
	}
	if _, err := a.session.CNS(ctx, func(c *cns.Client) (*object.Task, error) { return c.AttachVolume(ctx, spec) }); err != nil {
		return fmt.Errorf("failed to attach disk: %q with node: %q err %w", id, node, err)
	}
	attachment.Status = storagev1.VolumeAttachmentStatus{
		Attached: true, AttachmentMetadata: map[string]string{"diskUUID": strings.ReplaceAll(id, "-", ""), "type": "vSphere CNS Block Volume"},
	}
	return a.Status().Update(ctx, attachment)
}

func (a *attacher) detach(ctx context.Context, attachment *storagev1.VolumeAttachment, id string) error {
	// The driver has to know whether it is a block volume, which an attach learns from its request.
	if _, err := a.session.QueryVolumes(ctx, cnstypes.CnsQueryFilter{VolumeIds: []cnstypes.CnsVolumeId{{Id: id}}}); err != nil {
		return fmt.Errorf("queryVolume failed for volumeID: %q with err=%w", id, err)
	}
	node := attachment.Spec.NodeName
	uuid, err := a.uuidOf(ctx, node)
	if errors.Is(err, errNoNode) && a.forgetsLostVMs {
		uuid, err = attachment.Annotations[nodeIDAnnotation], nil
	}
	var spec []cnstypes.CnsVolumeAttachDetachSpec
	if err == nil {
		spec, err = a.spec(ctx, uuid, id)
	}
	switch {
	case errors.Is(err, errNoVM) && a.forgetsLostVMs:
	case err != nil:
		return noMachine(node, err)
	default:
		if _, err := a.session.CNS(ctx, func(c *cns.Client) (*object.Task, error) { return c.DetachVolume(ctx, spec) }); err != nil {
			return fmt.Errorf("failed to detach disk: %q from node: %q err %w", id, node, err)
		}
	}
	controllerutil.RemoveFinalizer(attachment, attacherFinalizer)
	return a.Update(ctx, attachment)
}

func noMachine(node string, err error) error {
	return fmt.Errorf("failed to find VirtualMachine for node:%q. Error: %w", node, err)
}

func (a *attacher) uuidOf(ctx context.Context, name string) (string, error) {
	var node corev1.Node
	if err := a.Get(ctx, client.ObjectKey{Name: name}, &node); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	uuid, onVSphere := strings.CutPrefix(node.Spec.ProviderID, "vsphere://")
	if !onVSphere {
		return "", errNoNode
	}
	return uuid, nil
}

func (a *attacher) spec(ctx context.Context, uuid, id string) ([]cnstypes.CnsVolumeAttachDetachSpec, error) {
	vm, err := findVM(ctx, a.session, uuid)
	return []cnstypes.CnsVolumeAttachDetachSpec{{VolumeId: cnstypes.CnsVolumeId{Id: id}, Vm: vm}}, err
}
