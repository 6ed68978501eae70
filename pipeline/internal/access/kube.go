package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
)

// Each lists one page at a time, so that neither side holds a large cluster's objects all at once.
// It refuses an answer that is not a list, and pages that never end.
func Each[T client.Object](ctx context.Context, c client.Reader, empty client.ObjectList, each func(T), options ...client.ListOption) error {
	name := cmp.Or(empty.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(empty).Elem().Name())
	token, objects := "", 0
	tokens, firsts := map[string]bool{}, map[client.ObjectKey]bool{}
	for {
		page := empty.DeepCopyObject().(client.ObjectList)
		paged := append([]client.ListOption{client.Limit(pageSize), client.Continue(token)}, options...)
		if err := c.List(ctx, page, paged...); err != nil {
			return err
		}
		items, err := itemsOf[T](page)
		if err != nil {
			return fmt.Errorf("reading a %s: %w", name, err)
		}
		token, objects = page.GetContinue(), objects+len(items)
		if tokens[token] || len(items) > 0 && firsts[client.ObjectKeyFromObject(items[0])] || objects > mostObjects {
			return fmt.Errorf("reading a %s: its pages repeat themselves or do not end", name)
		}
		for _, item := range items {
			each(item)
		}
		if token == "" {
			return nil
		}
		for _, option := range options {
			if most, limited := option.(AtMost); limited && objects >= int(most) {
				return fmt.Errorf("only the first %d were read", objects)
			}
		}
		tokens[token] = true
		if len(items) > 0 {
			firsts[client.ObjectKeyFromObject(items[0])] = true
		}
	}
}

// AtMost makes Each give up, with an error, once it has passed on that many objects.
type AtMost int

// ApplyToList makes it an option of a list.
func (AtMost) ApplyToList(*client.ListOptions) {}

// mostObjects is the largest number of pods that Kubernetes supports in a cluster.
const mostObjects = 150_000

// itemsOf refuses {} and null, which a decoder takes for an empty list and an empty object.
func itemsOf[T client.Object](page client.ObjectList) (objects []T, err error) {
	items, err := meta.GetItemsPtr(page)
	if err != nil {
		return nil, err
	}
	if page.GetResourceVersion() == "" && reflect.ValueOf(items).Elem().IsNil() && page.GetObjectKind().GroupVersionKind().Empty() {
		return nil, errors.New("the answer is not a list")
	}
	err = meta.EachListItem(page, func(item runtime.Object) error {
		object, isObject := item.(T)
		if !isObject || object.GetName() == "" {
			return errors.New("an item has no name")
		}
		objects = append(objects, object)
		return nil
	})
	return objects, err
}

// Pointer is a pointer to one of Kubernetes' own types.
type Pointer[T any] interface {
	*T
	client.Object
}

// Get reads one object. With an error, it returns an empty one.
func Get[T any, P Pointer[T]](ctx context.Context, c client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := c.Get(ctx, key, object); err != nil {
		return object, fmt.Errorf("reading %s %s: %w", reflect.TypeFor[T]().Name(), path.Join(key.Namespace, key.Name), err)
	}
	return object, nil
}

// Custom is an object of any kind, with only the fields that T declares.
type Custom[T any] struct {
	Ref
	Fields T
}

// ListCustom lists a kind in whichever version the server prefers. A kind that it does not serve has no objects.
func ListCustom[T any](ctx context.Context, c client.Client, group, kind string, options ...client.ListOption) ([]Custom[T], error) {
	return listCustom[T](ctx, c, group, kind, func(schema.GroupVersionKind, metav1.Object) {}, options)
}

func listCustom[T any](
	ctx context.Context, c client.Client, group, kind string, note func(schema.GroupVersionKind, metav1.Object), options []client.ListOption,
) ([]Custom[T], error) {
	mapping, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind})
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, version := &unstructured.UnstructuredList{}, mapping.GroupVersionKind.GroupVersion()
	list.SetGroupVersionKind(version.WithKind(kind + "List"))
	var objects []Custom[T]
	var malformed error
	err = Each(ctx, c, list, func(item *unstructured.Unstructured) {
		object := Custom[T]{Ref: Ref{version.String(), kind, item.GetNamespace(), item.GetName(), item.GetUID()}}
		if err := manifest.Convert(item, &object.Fields); err != nil {
			malformed = fmt.Errorf("%s %s: %w", kind, item.GetName(), err)
		}
		note(mapping.GroupVersionKind, item)
		objects = append(objects, object)
	}, options...)
	return objects, cmp.Or(err, malformed)
}

// PodsOf lists a Deployment's pods, terminating ones too.
func PodsOf(ctx context.Context, c client.Client, d *appsv1.Deployment) (pods []corev1.Pod, err error) {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, err
	}
	err = Each(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) { pods = append(pods, *pod) },
		client.InNamespace(d.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return pods, err
}

// ReplicaSetsOf lists a Deployment's ReplicaSets.
func ReplicaSetsOf(ctx context.Context, c client.Client, d *appsv1.Deployment) (sets []appsv1.ReplicaSet, err error) {
	err = Each(ctx, c, &appsv1.ReplicaSetList{}, func(set *appsv1.ReplicaSet) {
		if metav1.IsControlledBy(set, d) {
			sets = append(sets, *set)
		}
	}, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels))
	return sets, err
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}

// Serves reports whether one Service has a ready endpoint.
func Serves(ctx context.Context, c client.Reader, service client.ObjectKey) (serves bool, err error) {
	err = Each(ctx, c, &discoveryv1.EndpointSliceList{}, func(slice *discoveryv1.EndpointSlice) { serves = serves || hasReadyEndpoint(slice) },
		client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	return serves, err
}

// Selects reports whether a Service takes pods with these labels.
func Selects(service *corev1.Service, podLabels labels.Set) bool {
	return len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(podLabels)
}

// ContainerStatuses has those of a pod's init containers, and then the others.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}
