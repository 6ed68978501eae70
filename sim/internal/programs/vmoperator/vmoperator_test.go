package vmoperator

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

func in(cluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}}
}

func node(cluster, name, state string, volumes ...string) api.VirtualMachine {
	vm := api.VirtualMachine{ObjectMeta: in(cluster, name), Status: api.VMStatus{BiosUUID: name, ConnectionState: state}}
	for _, volume := range volumes {
		vm.Spec.Volumes = append(vm.Spec.Volumes, api.Volume{Name: volume})
	}
	return vm
}

func TestPlace(t *testing.T) {
	const up, lost = "connected", "inaccessible"
	type vms = []api.VirtualMachine
	for _, tt := range []struct {
		name     string
		vms      vms
		attached string
		changed  []string
	}{
		{"spread in order", vms{node("g", "a", up), node("g", "b", up)}, "", []string{"a [{x} {z}]", "b [{y}]"}},
		{"least loaded", vms{node("g", "a", up, "x", "y"), node("g", "b", up)}, "", []string{"b [{z}]"}},
		{"settled", vms{node("g", "a", up, "x", "y", "z"), node("g", "b", up)}, "", nil},
		{"lost node lets go first", vms{node("g", "a", lost, "x"), node("g", "b", up, "y", "z")}, "", []string{"a []"}},
		{"still attached", vms{node("g", "a", lost), node("g", "b", up, "y", "z")}, "x", nil},
		{"detached", vms{node("g", "a", lost), node("g", "b", up, "y", "z")}, "", []string{"b [{y} {z} {x}]"}},
		{"another cluster's node", vms{node("other", "a", up)}, "", nil},
	} {
		claims := []corev1.PersistentVolumeClaim{{ObjectMeta: in("g", "z")}, {ObjectMeta: in("g", "x")}, {ObjectMeta: in("g", "y")}}
		var changed []string
		for _, vm := range place(claims, tt.vms, []api.CnsNodeVmAttachment{{Spec: api.AttachmentSpec{VolumeName: tt.attached}}}) {
			changed = append(changed, fmt.Sprint(vm.Name, " ", vm.Spec.Volumes))
		}
		NewWithT(t).Expect(changed).To(Equal(tt.changed), tt.name)
	}
}

func TestKeep(t *testing.T) {
	g, ctx, vm := NewWithT(t), t.Context(), new(node("g", "a", "connected"))
	vm.Finalizers = []string{finalizer}
	c := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(vm).Build()
	o, lost := &operator{kube: c, live: c}, map[string]machine{"a": {connection: "inaccessible"}}
	keep := func(actual map[string]machine) []api.VirtualMachine {
		var list api.VirtualMachineList
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(vm), vm)).To(Succeed())
		g.Expect(o.keep(ctx, vm, actual)).To(Succeed())
		g.Expect(c.List(ctx, &list)).To(Succeed())
		return list.Items
	}
	g.Expect(keep(nil)).To(ConsistOf(HaveField("Status", api.VMStatus{BiosUUID: "a", ConnectionState: "missing"})))
	g.Expect(keep(lost)).To(ConsistOf(HaveField("Status", api.VMStatus{BiosUUID: "a", ConnectionState: "inaccessible"})))
	g.Expect(c.Delete(ctx, vm)).To(Succeed())
	g.Expect(keep(lost)).To(ConsistOf(HaveField("Status.Error", "cannot delete a VM that is inaccessible")))
	g.Expect(keep(nil)).To(BeEmpty())
}

func TestGateHoldsAPodUntilItsClaimIsAttached(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	pod := &corev1.Pod{ObjectMeta: in("g", "db"), Spec: corev1.PodSpec{
		SchedulingGates: []corev1.PodSchedulingGate{{Name: api.VolumeGate}, {Name: "other"}},
		Volumes:         []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "x"}}}},
	}}
	a := &api.CnsNodeVmAttachment{ObjectMeta: in("g", "a-x"), Spec: api.AttachmentSpec{VolumeName: "x"}}
	c := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(pod, a).Build()
	gate := &gatekeeper{cached: c, live: c}
	for _, step := range []struct {
		status api.AttachmentStatus
		gates  int
	}{{api.AttachmentStatus{}, 2}, {api.AttachmentStatus{Error: "queue is full"}, 2}, {api.AttachmentStatus{Error: "again"}, 2}, {api.AttachmentStatus{Attached: true}, 1}} {
		a.Status = step.status
		g.Expect(c.Update(ctx, a)).To(Succeed())
		g.Expect(gate.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: "shop"}})).To(BeZero())
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(pod), pod)).To(Succeed())
		g.Expect(pod.Spec.SchedulingGates).To(HaveLen(step.gates))
	}
	var events corev1.EventList
	g.Expect(c.List(ctx, &events)).To(Succeed())
	g.Expect(events.Items).To(ConsistOf(HaveField("Message", `AttachVolume.Attach failed for volume "v" : queue is full`)))
}

func TestOnlyARunningNodeReleasesAVolume(t *testing.T) {
	held := api.CnsNodeVmAttachment{Spec: api.AttachmentSpec{NodeUUID: "a", VolumeName: "x"}, Status: api.AttachmentStatus{Attached: true}}
	for power, released := range map[string]bool{api.PoweredOn: true, api.PoweredOff: false} {
		g := NewWithT(t)
		vms := []api.VirtualMachine{node("g", "a", "connected", "x", "y"), node("g", "b", "connected", "x")}
		vms[0].Status.PowerState, vms[1].Status.PowerState = power, api.PoweredOn
		g.Expect(release(&vms[1], vms, []api.CnsNodeVmAttachment{held})).To(BeFalse(), "the node that waits keeps asking")
		g.Expect(release(&vms[0], vms, []api.CnsNodeVmAttachment{held})).To(Equal(released), power)
		g.Expect(vms[0].Lists("x")).To(Equal(!released), power)
		g.Expect(vms[0].Lists("y")).To(BeTrue(), power)
	}
}
