package access

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/manifest"
	"github.com/relapse-harness/relapse/internal/poll"
)

// Patience is how long a step waits for its effect.
const Patience = 2 * time.Minute

// Custom is a custom resource, and the fields of it that T declares.
type Custom[T any] struct {
	*unstructured.Unstructured
	Fields T
}

// ListCustom lists a kind in whichever version the server prefers. A kind that it does not serve has no objects.
func ListCustom[T any](ctx context.Context, c client.Client, group, kind string) ([]Custom[T], error) {
	mapping, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind})
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind + "List"))
	if err := c.List(ctx, &list); err != nil {
		return nil, err
	}
	objects := make([]Custom[T], len(list.Items))
	for i := range list.Items {
		objects[i].Unstructured = &list.Items[i]
		if err := manifest.Convert(&list.Items[i], &objects[i].Fields); err != nil {
			return nil, fmt.Errorf("%s %s: %w", kind, list.Items[i].GetName(), err)
		}
	}
	return objects, nil
}

// Merge sends a JSON merge patch.
func Merge(ctx context.Context, c client.Client, obj client.Object, patch string) error {
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch)))
}

// Scale sets a Deployment's replicas.
func Scale(ctx context.Context, c client.Client, d *appsv1.Deployment, replicas int32) error {
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name}, Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	return c.SubResource("scale").Update(ctx, d.DeepCopy(), client.WithSubResourceBody(scale))
}

// PodsOf lists a Deployment's pods, terminating ones too.
func PodsOf(ctx context.Context, c client.Client, d *appsv1.Deployment) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = c.List(ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return pods.Items, err
}

// Serving returns nil if a Service has a ready endpoint.
func Serving(ctx context.Context, c client.Client, service client.ObjectKey) error {
	ready, err := ReadyEndpoints(ctx, c, service)
	if err == nil && ready == 0 {
		return fmt.Errorf("service %s has no ready endpoint", service)
	}
	return err
}

// ReadyEndpoints counts a Service's ready endpoints.
func ReadyEndpoints(ctx context.Context, c client.Client, service client.ObjectKey) (ready int, err error) {
	var list discoveryv1.EndpointSliceList
	err = c.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready++
			}
		}
	}
	return ready, err
}

// Behind finds the Deployment whose pods a Service selects, or nil.
func Behind(ctx context.Context, c client.Client, service *corev1.Service) (*appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	if err := c.List(ctx, &list, client.InNamespace(service.Namespace)); err != nil {
		return nil, err
	}
	for _, d := range list.Items {
		if Selects(service, d.Spec.Template.Labels) && d.DeletionTimestamp == nil {
			return &d, nil
		}
	}
	return nil, nil
}

// Selects reports whether a Service takes pods with these labels.
func Selects(service *corev1.Service, podLabels labels.Set) bool {
	return len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(podLabels)
}

// Wait retries a probe for as long as a step may take.
func Wait(ctx context.Context, probe func(context.Context) error) error {
	pause := 25 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := probe(ctx)
		// The pause grows, to spare a system that is struggling.
		if pause = min(pause*5/4, 2*time.Second); err == nil || !poll.Pause(ctx, pause) {
			return err
		}
	}
}
