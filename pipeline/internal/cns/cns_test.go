package cns

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
)

// The scenarios cover v1beta1. These are Cluster API's own v1beta2 types.
func TestV1beta2(t *testing.T) {
	type objects struct {
		cluster *v1beta2.Cluster
		machine *v1beta2.Machine
		check   *v1beta2.MachineHealthCheck
	}
	for want, change := range map[string]func(objects){
		"mark Machine m":        func(objects) {},
		"delete Machine m":      func(o objects) { o.check.Spec.Selector.MatchLabels["pool"] = "other" },
		"the cluster is paused": func(o objects) { o.cluster.Spec.Paused = new(true) },
		"skip-remediation": func(o objects) {
			o.machine.Annotations = map[string]string{v1beta2.MachineSkipRemediationAnnotation: ""}
		},
		"control-plane node": func(o objects) { o.machine.Labels[v1beta2.MachineControlPlaneLabel] = "" },
	} {
		g, scheme := NewWithT(t), runtime.NewScheme()
		g.Expect([]error{clientgoscheme.AddToScheme(scheme), v1beta2.AddToScheme(scheme)}).To(HaveEach(Succeed()))
		named := func(name string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Namespace: "n", Name: name, Labels: map[string]string{"pool": "a", action.CAPI + "/provider": "cluster-api"}}
		}
		o := objects{
			&v1beta2.Cluster{ObjectMeta: named("c")},
			&v1beta2.Machine{ObjectMeta: named("m"), Spec: v1beta2.MachineSpec{ClusterName: "c", ProviderID: "vsphere://42AB"}},
			&v1beta2.MachineHealthCheck{ObjectMeta: named("h"), Spec: v1beta2.MachineHealthCheckSpec{ClusterName: "c", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"pool": "a"}}}},
		}
		change(o)
		spec := appsv1.DeploymentSpec{Replicas: new(int32(1)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "registry:5000/capi:v1.11.0"}}}}}
		kube := fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)).WithObjects(o.cluster, o.machine, o.check,
			&appsv1.Deployment{ObjectMeta: named("capi"), Spec: spec}, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: driver.Namespace, Name: driver.Name}, Spec: spec}).Build()
		systems := access.New(format.Target{})
		systems.Kube = func() (client.Client, error) { return kube, nil }
		s := &supervisor{View: systems.Look(t.Context())}
		g.Expect(s.read(t.Context())).To(Succeed())
		diagnoses, err := s.diagnose(t.Context(), []action.VM{{Name: "vm", UUID: "42ab"}})
		g.Expect(diagnoses, err).To(ConsistOf(Or(
			HaveField("Steps", ContainElement(HaveField("Name", HavePrefix(want)))),
			And(HaveField("Steps", BeEmpty()), HaveField("Findings", ConsistOf(HaveField("Evidence", ContainSubstring(want))))))))
	}
}
