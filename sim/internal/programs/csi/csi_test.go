package csi

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
	"github.com/relapse-harness/relapse/sim/internal/systems/vcenter"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestBackoff(t *testing.T) {
	b := newBackOff(5 * time.Minute)
	g, key := NewWithT(t), client.ObjectKey{Name: "a"}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		g.Expect(b.When(key)).To(Equal(seconds * time.Second))
	}
	g.Expect(b.When(client.ObjectKey{Name: "b"})).To(Equal(time.Second))
	b.Forget(key)
	g.Expect(b.When(key)).To(Equal(time.Second))
}

func TestFixedReleaseIgnoresItsOwnWrites(t *testing.T) {
	g, old := NewWithT(t), &api.CnsNodeVmAttachment{}
	failed, deleted := &api.CnsNodeVmAttachment{Status: api.AttachmentStatus{Error: "x"}}, &api.CnsNodeVmAttachment{}
	deleted.DeletionTimestamp = new(metav1.Now())
	g.Expect(ignoreStatus.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: failed})).To(BeFalse())
	g.Expect(ignoreStatus.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: deleted})).To(BeTrue())
}

func TestAttachmentOnALostVM(t *testing.T) {
	const uuid = "42000000-0000-4000-8000-000000000001"
	t.Setenv("TMPDIR", t.TempDir()) // vcsim keeps its datastore there.
	g, ctx, ca := NewWithT(t), t.Context(), pki.NewCA("test")
	v, l := must(vcenter.New(nil, io.Discard)), must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	v.Serve(l, ca.Server("127.0.0.1"), false)
	session := &vsphere.Session{
		URL: l.Addr().String(), User: fixture.VMOperatorAccount, Password: v.ServicePassword, CA: ca.Cert, Dial: new(net.Dialer).DialContext,
	}
	vim := must(session.Client(ctx))
	finder := find.NewFinder(vim)
	created := must(vsphere.Finish(ctx, must(must(finder.Folder(ctx, "/DC0/vm")).CreateVM(ctx,
		types.VirtualMachineConfigSpec{
			Name: "node", Uuid: uuid, GuestId: "otherGuest", Files: &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0]"},
		},
		must(finder.ResourcePool(ctx, "/DC0/host/*/Resources")), nil))))
	id := must(v.CreateVolume(ctx, session, "data"))

	meta := metav1.ObjectMeta{Namespace: "shop", Name: "data"}
	a := &api.CnsNodeVmAttachment{ObjectMeta: meta, Spec: api.AttachmentSpec{NodeUUID: uuid, VolumeName: "data"}}
	vm := &api.VirtualMachine{ObjectMeta: meta, Status: api.VMStatus{BiosUUID: uuid}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeHandle: id}
	c := fake.NewClientBuilder().WithScheme(kube.Scheme()).
		WithObjects(a, vm, volume, &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}).
		Build()
	r := &reconciler{kube: c, session: session, log: slog.New(slog.DiscardHandler), backoff: newBackOff(5 * time.Minute)}
	req := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(a)}
	status := func(requeue time.Duration) (api.AttachmentStatus, error) {
		g.Expect(r.Reconcile(ctx, req)).To(Equal(reconcile.Result{RequeueAfter: requeue}))
		err := c.Get(ctx, req.NamespacedName, a)
		return a.Status, err
	}

	g.Expect(status(0)).To(And(HaveField("Attached", true), HaveField("Metadata.VolumeID", id)))
	g.Expect(v.State().Volumes).To(ConsistOf(HaveField("VM", "node")))

	g.Expect(v.Isolate("node")).To(Succeed())
	g.Expect(c.Delete(ctx, a)).To(Succeed())
	first := must(status(time.Second)).Error
	g.Expect(first).To(MatchRegexp("^failed to detach cns volume.*not allowed in the current state"))
	g.Expect(must(status(2*time.Second)).Error).NotTo(Equal(first), "each failure must change the object")
	g.Expect(r.failing(ctx, vm)).To(ConsistOf(req))

	g.Expect(object.NewVirtualMachine(vim, created.Result.(types.ManagedObjectReference)).Unregister(ctx)).To(Succeed())
	g.Expect(status(250 * time.Millisecond)).To(HaveField("Error", ContainSubstring("virtual machine wasn't found")))
	g.Expect(c.Delete(ctx, vm)).To(Succeed())
	_, err := status(0)
	g.Expect(err).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
}
