package access

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Every makes a list of all objects of a kind, which is read at most once in each look.
// trim, if given, drops what no rule needs, so that a large cluster fits in little memory.
func Every[T client.Object](empty client.ObjectList, trim func(T), options ...client.ListOption) func(*View) ([]T, error) {
	return FromCluster(func(ctx context.Context, v *View) (all []T, err error) {
		kind, err := v.Kube.GroupVersionKindFor(empty)
		if err != nil {
			return nil, err
		}
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
		err = Each(ctx, v.Kube, empty, func(object T) {
			v.Note(kind, object)
			object.SetManagedFields(nil)
			delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
			if trim != nil {
				trim(object)
			}
			all = append(all, object)
		}, options...)
		if err != nil {
			return nil, err
		}
		return all, nil
	})
}

// ListOf makes a ListCustom that is read at most once in each look.
func ListOf[T any](group, kind string, options ...client.ListOption) func(*View) ([]Custom[T], error) {
	return FromCluster(func(ctx context.Context, v *View) ([]Custom[T], error) {
		return listCustom[T](ctx, v.Kube, group, kind, v.Note, options)
	})
}

// The lists that the rules of several systems need.
var (
	// Pods lacks the containers' commands, variables and mounts.
	Pods           = Every(&corev1.PodList{}, func(pod *corev1.Pod) { TrimPodSpec(&pod.Spec) })
	Nodes          = Every(&corev1.NodeList{}, func(node *corev1.Node) { node.Status.Images = nil })
	Namespaces     = Every[*corev1.Namespace](&corev1.NamespaceList{}, nil)
	Claims         = Every[*corev1.PersistentVolumeClaim](&corev1.PersistentVolumeClaimList{}, nil)
	ServiceList    = Every[*corev1.Service](&corev1.ServiceList{}, nil)
	JobList        = Every(&batchv1.JobList{}, func(job *batchv1.Job) { TrimPodSpec(&job.Spec.Template.Spec) })
	Deployments    = Every[*appsv1.Deployment](&appsv1.DeploymentList{}, nil)
	endpointSlices = Every[*discoveryv1.EndpointSlice](&discoveryv1.EndpointSliceList{}, nil)
)

// TrimPodSpec drops the bulky parts of a pod that no rule reads.
func TrimPodSpec(spec *corev1.PodSpec) {
	spec.Affinity, spec.TopologySpreadConstraints, spec.Tolerations = nil, nil, nil
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Image: c.Image, Ports: c.Ports, RestartPolicy: c.RestartPolicy,
				Resources: corev1.ResourceRequirements{Limits: c.Resources.Limits},
			}
		}
	}
	for i := range spec.Volumes {
		spec.Volumes[i].Projected, spec.Volumes[i].DownwardAPI = nil, nil
	}
}

// Definition is what the rules need of a CustomResourceDefinition.
type Definition struct {
	Metadata struct{ DeletionTimestamp *metav1.Time }
	Spec     struct {
		Conversion struct {
			Webhook *struct {
				ClientConfig admissionv1.WebhookClientConfig
			}
		}
		Group    string
		Names    struct{ Kind string }
		Versions []DefinedVersion
	}
}

// DefinedVersion is one version of a Definition.
type DefinedVersion struct {
	Name            string
	Served, Storage bool
	Subresources    struct{ Status *struct{} }
	Schema          struct {
		OpenAPIV3Schema struct {
			Open       bool `json:"x-kubernetes-preserve-unknown-fields"`
			Properties struct{ Status *struct{} }
		}
	}
}

// Definitions takes small pages, since each definition comes with its whole schema.
var Definitions = ListOf[Definition]("apiextensions.k8s.io", "CustomResourceDefinition", client.Limit(25))
