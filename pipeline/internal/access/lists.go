package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Every makes a list of all objects of a kind, which is read at most once in each look.
// trim, if given, drops what no rule needs, so that a large cluster fits in little memory.
func Every[T client.Object](empty client.ObjectList, trim func(T), options ...client.ListOption) func(*View) ([]T, error) {
	return FromCluster(func(ctx context.Context, v *View) (all []T, err error) {
		err = Each(ctx, v.Kube, empty, func(object T) {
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
		return ListCustom[T](ctx, v.Kube, group, kind, options...)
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

// Warning is an Event of type Warning.
type Warning struct {
	About           Object
	UID             types.UID
	Reason, Message string
	Count           int32
	Last            time.Time
}

func (w Warning) String() string { return fmt.Sprintf("%s: %s", w.Reason, w.Message) }

// Warnings lists the Warning events, the latest first.
var Warnings = FromCluster(func(ctx context.Context, v *View) (all []Warning, err error) {
	err = Each(ctx, v.Kube, &corev1.EventList{}, func(event *corev1.Event) { all = append(all, warningOf(event)) },
		client.MatchingFields{"type": corev1.EventTypeWarning})
	// Times count whole seconds, and of two events in one second the later is listed last.
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b Warning) int { return b.Last.Compare(a.Last) })
	return all, err
})

// warningOf reads both the old and the new way in which an event says that it has been repeated.
func warningOf(event *corev1.Event) Warning {
	about := event.InvolvedObject
	w := Warning{
		About: Object{about.Kind, about.Namespace, about.Name}, UID: about.UID,
		Reason: event.Reason, Message: event.Message, Count: max(event.Count, 1), Last: event.LastTimestamp.Time,
	}
	switch {
	case event.Series != nil:
		w.Count, w.Last = event.Series.Count, event.Series.LastObservedTime.Time
	case w.Last.IsZero():
		w.Last = event.CreationTimestamp.Time
	}
	return w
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
		Versions []struct{ Name string }
	}
}

// Definitions takes small pages, since each definition comes with its whole schema.
var Definitions = ListOf[Definition]("apiextensions.k8s.io", "CustomResourceDefinition", client.Limit(25))
