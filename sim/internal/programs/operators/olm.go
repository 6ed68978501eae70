package operators

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

var (
	olmAPI           = schema.GroupVersion{Group: "operators.coreos.com", Version: "v1alpha1"}
	subscriptionKind = olmAPI.WithKind("Subscription")
	versionKind      = olmAPI.WithKind("ClusterServiceVersion")
)

// subscription has the fields of a Subscription that are modelled. With no catalogue, startingCSV is the version that runs.
type subscription struct {
	Spec struct {
		StartingCSV string `json:"startingCSV"`
		Config      struct {
			Resources *corev1.ResourceRequirements `json:"resources"`
		} `json:"config"`
	} `json:"spec"`
}

// installStrategy is spec.install.spec of a ClusterServiceVersion.
type installStrategy struct {
	Deployments []struct {
		Name string                `json:"name"`
		Spec appsv1.DeploymentSpec `json:"spec"`
	} `json:"deployments"`
}

// reconcileSubscriptions is the part of the Operator Lifecycle Manager that keeps an operator's Deployments as its package has them.
var reconcileSubscriptions = forEach(subscriptionKind, install)

func runOLM(ctx context.Context, p *program.Process) error {
	return keepReconciling(ctx, p, "subscription", reconcileSubscriptions,
		program.OfKind(subscriptionKind), program.OfKind(versionKind), &appsv1.Deployment{})
}

func install(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	var wanted subscription
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &wanted); err != nil {
		return fmt.Errorf("read it: %w", err)
	}
	version := program.OfKind(versionKind)
	if err := c.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: wanted.Spec.StartingCSV}, version); err != nil {
		return fmt.Errorf("get its version: %w", err)
	}
	fields, _, err := unstructured.NestedMap(version.Object, "spec", "install", "spec")
	if err != nil {
		return fmt.Errorf("find the install strategy: %w", err)
	}
	var strategy installStrategy
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &strategy); err != nil {
		return fmt.Errorf("read the install strategy: %w", err)
	}
	for _, packaged := range strategy.Deployments {
		overrideResources(&packaged.Spec.Template.Spec, wanted.Spec.Config.Resources)
		if err := keepDeployment(ctx, c, version, packaged.Name, packaged.Spec); err != nil {
			return fmt.Errorf("write Deployment %s: %w", packaged.Name, err)
		}
	}
	return nil
}

// overrideResources replaces those of every container, and merges nothing:
// https://github.com/operator-framework/operator-lifecycle-manager/blob/master/doc/design/subscription-config.md#resources.
func overrideResources(pod *corev1.PodSpec, resources *corev1.ResourceRequirements) {
	if resources == nil {
		return
	}
	for i := range pod.Containers {
		pod.Containers[i].Resources = *resources
	}
}

func keepDeployment(ctx context.Context, c client.Client, version client.Object, name string, spec appsv1.DeploymentSpec) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: version.GetNamespace(), Name: name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, deployment, func() error {
		metav1.SetMetaDataLabel(&deployment.ObjectMeta, "olm.owner", version.GetName())
		metav1.SetMetaDataLabel(&deployment.ObjectMeta, "olm.owner.kind", versionKind.Kind)
		// OLM is an owner of what it installs, and not the controller.
		deployment.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: olmAPI.String(), Kind: versionKind.Kind, Name: version.GetName(), UID: version.GetUID()},
		}
		if drifted(spec, deployment.Spec) {
			deployment.Spec = spec
		}
		return nil
	})
	return err
}

// drifted compares what the API server gives no default: the replicas if the package has any, and each container's image,
// arguments and resources.
func drifted(wanted, actual appsv1.DeploymentSpec) bool {
	essence := func(spec appsv1.DeploymentSpec) (containers []corev1.Container) {
		for _, c := range spec.Template.Spec.Containers {
			containers = append(containers, corev1.Container{Name: c.Name, Image: c.Image, Args: c.Args, Resources: c.Resources})
		}
		return containers
	}
	scaled := !equality.Semantic.DeepDerivative(wanted.Replicas, actual.Replicas)
	return scaled || !equality.Semantic.DeepEqual(essence(wanted), essence(actual))
}
