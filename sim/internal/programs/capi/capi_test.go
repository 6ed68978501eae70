package capi

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

// lab is a settled Cluster of two Machines, under a health check.
type lab struct {
	*WithT
	client.Client
	ctx     context.Context
	version string
	cluster *clusterv1.Cluster
	set     *clusterv1.MachineSet
	check   *clusterv1.MachineHealthCheck
}

func newLab(t *testing.T, version string) *lab {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "guest", UID: "1"}
	l := &lab{
		WithT: NewWithT(t), ctx: t.Context(), version: version, cluster: &clusterv1.Cluster{ObjectMeta: meta},
		set:   &clusterv1.MachineSet{ObjectMeta: meta, Spec: clusterv1.MachineSetSpec{ClusterName: "guest", Replicas: new(int32(2))}},
		check: &clusterv1.MachineHealthCheck{ObjectMeta: meta, Spec: clusterv1.MachineHealthCheckSpec{ClusterName: "guest"}},
	}
	l.Client = fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(l.cluster, l.set, l.check).
		WithStatusSubresource(l.cluster, &clusterv1.Machine{}, &clusterv1.MachineDeployment{}).Build()
	l.settle()
	return l
}

// settle runs more passes than a replacement takes, and plays VM Operator between them.
func (l *lab) settle() {
	for range 10 {
		l.Expect(Reconcile(l.ctx, l, "shop", l.version)).To(Succeed())
		var vms api.VirtualMachineList
		l.Expect(l.List(l.ctx, &vms)).To(Succeed())
		for _, vm := range vms.Items {
			if vm.Status.BiosUUID == "" {
				vm.Status = api.VMStatus{BiosUUID: vm.Name, ConnectionState: "connected"}
				l.Expect(l.Update(l.ctx, &vm)).To(Succeed())
			}
		}
	}
	l.Expect(l.Get(l.ctx, client.ObjectKeyFromObject(l.cluster), l.cluster)).To(Succeed())
}

func (l *lab) machines() []clusterv1.Machine {
	var list clusterv1.MachineList
	l.Expect(l.List(l.ctx, &list)).To(Succeed())
	return list.Items
}

func (l *lab) patch(obj client.Object, patch string) {
	l.Expect(l.Patch(l.ctx, obj, client.RawPatch(client.Merge.Type(), []byte(patch)))).To(Succeed())
}

func (l *lab) annotate(obj client.Object, key string) {
	l.patch(obj, `{"metadata": {"annotations": {"`+key+`": ""}}}`)
}

func TestRemediateAnnotation(t *testing.T) {
	for _, tt := range []struct {
		name, version string
		prepare       func(*lab, *clusterv1.Machine)
		replaced      bool
	}{
		{"current release", fixture.CurrentCAPI, func(*lab, *clusterv1.Machine) {}, true},
		{"old release", fixture.OldCAPI, func(*lab, *clusterv1.Machine) {}, false},
		{"old release, deleted instead", fixture.OldCAPI, func(l *lab, m *clusterv1.Machine) { l.Expect(l.Delete(l.ctx, m)).To(Succeed()) }, true},
		{"paused Cluster", fixture.CurrentCAPI, func(l *lab, _ *clusterv1.Machine) { l.patch(l.cluster, `{"spec": {"paused": true}}`) }, false},
		{"paused Machine", fixture.CurrentCAPI, func(l *lab, m *clusterv1.Machine) { l.annotate(m, clusterv1.PausedAnnotation) }, false},
		{"skipped", fixture.CurrentCAPI, func(l *lab, m *clusterv1.Machine) { l.annotate(m, clusterv1.MachineSkipRemediationAnnotation) }, false},
		{"not covered", fixture.CurrentCAPI, func(l *lab, _ *clusterv1.Machine) {
			l.patch(l.check, `{"spec": {"selector": {"matchLabels": {"a": "b"}}}}`)
		}, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t, tt.version)
			before := l.machines()
			l.annotate(&before[0], clusterv1.RemediateMachineAnnotation)
			tt.prepare(l, &before[0])
			l.settle()
			first := HaveField("Name", before[0].Name)
			if tt.replaced {
				first = Not(first)
			}
			l.Expect(l.machines()).To(ConsistOf(first, HaveField("Name", before[1].Name)))
			l.Expect(l.cluster.Status.Conditions).To(ConsistOf(HaveField("Status", corev1.ConditionTrue)))
		})
	}
}

func TestStuckMachineIsNotReplaced(t *testing.T) {
	l := newLab(t, fixture.CurrentCAPI)
	stuck := l.machines()[0]
	vm := &api.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: stuck.Name}}
	l.patch(vm, `{"metadata": {"finalizers": ["example.com/hold"]}, "status": {"error": "VM is inaccessible"}}`)
	l.Expect(l.Delete(l.ctx, &stuck)).To(Succeed())
	l.settle()
	l.Expect(l.machines()).To(HaveExactElements(HaveField("Status.Phase", "Deleting"), HaveField("Status.Phase", "Running")))
	l.Expect(l.cluster.Status.Conditions).To(ConsistOf(HaveField("Message", "machine "+stuck.Name+": VM is inaccessible")))
}

func TestScalingDownTakesTheMarkedMachine(t *testing.T) {
	l := newLab(t, fixture.CurrentCAPI)
	before := l.machines()
	l.annotate(&before[1], clusterv1.DeleteMachineAnnotation)
	l.patch(l.set, `{"spec": {"replicas": 1}}`)
	l.settle()
	l.Expect(l.machines()).To(ConsistOf(HaveField("Name", before[0].Name)))
}

func TestADeploymentDecidesTheReplicasAndCountsOnlyVMsThatRun(t *testing.T) {
	l := newLab(t, fixture.CurrentCAPI)
	deployment := &clusterv1.MachineDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: l.set.Name},
		Spec:       clusterv1.MachineDeploymentSpec{ClusterName: "guest", Replicas: new(int32(3))},
	}
	l.Expect(l.Create(l.ctx, deployment)).To(Succeed())
	off := &api.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: l.machines()[0].Name}}
	l.patch(off, `{"status": {"powerState": "PoweredOff"}}`)
	l.settle()
	l.Expect(l.Get(l.ctx, client.ObjectKeyFromObject(deployment), deployment)).To(Succeed())
	l.Expect([]int32{deployment.Status.Replicas, deployment.Status.ReadyReplicas}).To(Equal([]int32{3, 2}))
	l.Expect(l.cluster.Status.Conditions).To(ConsistOf(HaveField("Message", HaveSuffix("the VM is powered off"))))
}
