package embedded

import (
	"context"
	"slices"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/programs/csi"
)

const vSphereDriver = "csi.vsphere.vmware.com"

// attacher stands for a CSI driver's external-attacher: it carries out the VolumeAttachments of the attach/detach controller.
// The nodes are not VMs in vCenter, so it calls no storage. Once the vSphere driver is deployed, it works only while the driver runs.
// It leaves vSphere's attachments for good to a driver that has an attacher of its own.
type attacher struct {
	*Cluster
	client kubernetes.Interface
	// driverSeen is set once a container of the vSphere driver has run.
	driverSeen bool
	// handedOver is set once a container of such a driver has run.
	handedOver bool
}

func (c *Cluster) startAttacher(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory) error {
	a := &attacher{Cluster: c, client: client}
	attachments := factory.Storage().V1().VolumeAttachments()
	changed := make(chan struct{}, 1)
	wake := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	lister := attachments.Lister()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-time.After(500 * time.Millisecond):
			}
			vSphereWorks := a.driverWorks()
			all, _ := lister.List(labels.Everything()) // Listing a cache cannot fail.
			for _, attachment := range all {
				if vSphereWorks || attachment.Spec.Attacher != vSphereDriver {
					_ = a.reconcile(ctx, attachment.DeepCopy()) // The next round tries again.
				}
			}
		}
	}()
	_, err := attachments.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { wake() }, UpdateFunc: func(_, _ any) { wake() },
	})
	return err
}

func (a *attacher) driverWorks() bool {
	a.handedOver = a.handedOver || a.runs(csi.Vanilla.Name)
	running := a.runs(csi.Image.Name)
	a.driverSeen = a.driverSeen || running
	return !a.handedOver && (running || !a.driverSeen)
}

// runs reports whether a node that is connected runs an image. Nothing runs on a capture's nodes.
func (a *attacher) runs(image string) bool {
	for _, n := range a.nodes[:len(a.NodeNames())] {
		running := slices.ContainsFunc(n.Containers(), func(c backend.Container) bool {
			return c.State == "Running" && fixture.ImageName(c.Image) == image
		})
		if running && n.Connected() {
			return true
		}
	}
	return false
}

func (a *attacher) reconcile(ctx context.Context, attachment *storagev1.VolumeAttachment) (err error) {
	if attachment.Spec.Attacher != vSphereDriver {
		a.notModelled("the CSI driver " + attachment.Spec.Attacher + " is not modelled: its volumes attach at once")
	}
	api := a.client.StorageV1().VolumeAttachments()
	// The name is external-attacher's: https://github.com/kubernetes-csi/external-attacher/blob/master/pkg/controller/util.go
	finalizer := "external-attacher/" + strings.ReplaceAll(attachment.Spec.Attacher, ".", "-")
	switch {
	case attachment.DeletionTimestamp != nil:
		if controllerutil.RemoveFinalizer(attachment, finalizer) {
			_, err = api.Update(ctx, attachment, metav1.UpdateOptions{})
		}
	case controllerutil.AddFinalizer(attachment, finalizer):
		_, err = api.Update(ctx, attachment, metav1.UpdateOptions{})
	case !attachment.Status.Attached:
		attachment.Status.Attached = true
		_, err = api.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	}
	return err
}
