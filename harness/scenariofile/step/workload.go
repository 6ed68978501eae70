package step

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Workload is a Deployment, StatefulSet or DaemonSet with one container, named main. Its pods have the label app=NAME.
type Workload struct {
	// Name is NAMESPACE/NAME. The namespace is created if need be.
	Name Key `json:"name"`
	// Kind is Deployment, which is the default, or StatefulSet or DaemonSet.
	Kind string `json:"kind,omitempty"`
	// Replicas is 1 by default.
	Replicas int `json:"replicas,omitempty"`
	// Image is relapse.invalid/web:v1 by default, which serves HTTP on port 8080.
	Image string `json:"image,omitempty"`
	// Service adds a Service of the same name, from port 80 to the pods' port 8080.
	Service bool `json:"service,omitempty"`
	// Template is a merge patch for the pod template, as text.
	Template string `json:"template,omitempty"`
	// With is a merge patch for the whole object, as text.
	With string `json:"with,omitempty"`
}

// programPort is where relapse's own servers listen.
const programPort = 8080

func init() {
	declare(definition[Workload]{
		key: "workload", group: kubernetes,
		doc:     "Creates a workload, with its namespace, and waits until its pods are ready. Its one container is named main.",
		example: "workload: {name: shop/web, replicas: 2, service: true, template: 'spec: {priorityClassName: high}'}",
		compile: func(c *Compiler, s Step, w Workload) Action {
			c.Require(s.Place, w.Name != "", "a workload needs a name, as NAMESPACE/NAME")
			var service harness.Step
			if w.Service {
				service = c.applyTyped(s.Place, serviceFor(w.Name, "http", 80))
			}
			namespace := ensureNamespace(w.Name.Object().Namespace)
			return withoutOutput(kit.InOrder(namespace, service, c.workload(s.Place, w, w.podTemplate())))
		},
	})
}

func appLabel(name Key) map[string]string { return map[string]string{"app": name.Object().Name} }

func (k Key) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: k.Object().Namespace, Name: k.Object().Name, Labels: appLabel(k)}
}

func serviceFor(name Key, portName string, port int32) *corev1.Service {
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: name.meta(),
		Spec: corev1.ServiceSpec{
			Selector: appLabel(name),
			Ports:    []corev1.ServicePort{{Name: portName, Port: port, TargetPort: intstr.FromInt32(programPort)}},
		},
	}
}

func (w Workload) podTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: appLabel(w.Name)},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(1)),
			Containers:                    []corev1.Container{{Name: "main", Image: cmp.Or(w.Image, fixture.Registry+"web:v1")}},
		},
	}
}

// workload applies the object and waits for its pods.
func (c *Compiler) workload(at strictyaml.Place, w Workload, template corev1.PodTemplateSpec) harness.Step {
	const mostReplicas = 100
	kind := metav1.TypeMeta{APIVersion: "apps/v1", Kind: cmp.Or(w.Kind, "Deployment")}
	c.Refuse(at, OneOf("kind of workload", kind.Kind, "Deployment", "StatefulSet", "DaemonSet"))
	c.Require(at, w.Replicas >= 0 && w.Replicas <= mostReplicas, fmt.Sprintf("replicas must be from 1 to %d", mostReplicas))
	key := w.Name.Object()
	replicas := new(int32(cmp.Or(w.Replicas, 1)))
	selector := &metav1.LabelSelector{MatchLabels: appLabel(w.Name)}
	template = patched(c, at, template, w.Template)
	switch kind.Kind {
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{ServiceName: key.Name, Replicas: replicas, Selector: selector, Template: template}
		set := patched(c, at, appsv1.StatefulSet{TypeMeta: kind, ObjectMeta: w.Name.meta(), Spec: spec}, w.With)
		return kit.InOrder(c.applyTyped(at, &set), kit.Await(key, statefulSetReady))
	case "DaemonSet":
		c.Require(at, w.Replicas == 0, "a DaemonSet has no replicas")
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		set := patched(c, at, appsv1.DaemonSet{TypeMeta: kind, ObjectMeta: w.Name.meta(), Spec: spec}, w.With)
		return kit.InOrder(c.applyTyped(at, &set), kit.Await(key, daemonSetReady))
	default:
		spec := appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template}
		deployment := patched(c, at, appsv1.Deployment{TypeMeta: kind, ObjectMeta: w.Name.meta(), Spec: spec}, w.With)
		return kit.InOrder(c.applyTyped(at, &deployment), kit.RolledOut(key.Namespace, key.Name))
	}
}

func statefulSetReady(set *appsv1.StatefulSet) error {
	if set.Status.ReadyReplicas < *set.Spec.Replicas {
		return fmt.Errorf("statefulset %s/%s has %d of %d pods ready", set.Namespace, set.Name, set.Status.ReadyReplicas, *set.Spec.Replicas)
	}
	return nil
}

func daemonSetReady(set *appsv1.DaemonSet) error {
	ready, desired := set.Status.NumberReady, set.Status.DesiredNumberScheduled
	if ready < max(desired, 1) {
		return fmt.Errorf("daemonset %s/%s has %d of %d pods ready", set.Namespace, set.Name, ready, desired)
	}
	return nil
}
