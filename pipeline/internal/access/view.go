package access

import (
	"cmp"
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// View is one look at a platform. It lists each kind at most once, however many webhooks ask about it.
type View struct {
	*Systems
	*ledger
	// Reachable is the look's one Ping.
	Reachable func() error
	Services  func() (map[client.ObjectKey]*corev1.Service, error)
	Serving   func() (map[client.ObjectKey]bool, error)
	Users     func() (Users, error)

	ctx    context.Context
	shared sync.Map
}

// Shared makes a read that is done at most once in each look, however many rules ask for it. Callers must not change the result.
func Shared[T any](read func(context.Context, *View) (T, error)) func(*View) (T, error) {
	key := new(byte)
	return func(v *View) (T, error) {
		return once(v, key, func(ctx context.Context) (T, error) { return read(ctx, v) })
	}
}

func once[T any, K comparable](v *View, key K, read func(context.Context) (T, error)) (T, error) {
	first, _ := v.shared.LoadOrStore(key, sync.OnceValues(func() (T, error) { return read(v.ctx) }))
	return first.(func() (T, error))()
}

// FromCluster is Shared for a read of the cluster. It is not tried unless the API server has answered.
func FromCluster[T any](read func(context.Context, *View) (T, error)) func(*View) (T, error) {
	return Shared(func(ctx context.Context, v *View) (none T, _ error) {
		if err := v.Reachable(); err != nil {
			return none, err
		}
		return read(ctx, v)
	})
}

// Look reads nothing yet. The view is good until ctx ends.
func (s *Systems) Look(ctx context.Context) *View {
	v := &View{Systems: s, ctx: ctx, Reachable: sync.OnceValue(func() error { return s.Ping(ctx) })}
	v.ledger = &ledger{records: map[Object]Record{}}
	v.Serving = sync.OnceValues(func() (map[client.ObjectKey]bool, error) {
		all, err := endpointSlices(v)
		serving := map[client.ObjectKey]bool{}
		for _, slice := range all {
			service := client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
			serving[service] = serving[service] || hasReadyEndpoint(slice)
		}
		if v.Capture != nil {
			err = cmp.Or(UnlessCaptured(err), v.inferServing(serving))
		}
		return serving, err
	})
	v.Services = sync.OnceValues(func() (map[client.ObjectKey]*corev1.Service, error) {
		all, err := ServiceList(v)
		services := map[client.ObjectKey]*corev1.Service{}
		for _, service := range all {
			services[client.ObjectKeyFromObject(service)] = service
		}
		return services, err
	})
	v.Users = sync.OnceValues(func() (Users, error) {
		users := Users{}
		pods, err := Pods(v)
		for _, pod := range pods {
			if pod.DeletionTimestamp == nil {
				users.Add("Pod", pod.ObjectMeta)
			}
		}
		deployments, deploymentsErr := Deployments(v)
		for _, d := range deployments {
			template := d.Spec.Template.ObjectMeta
			template.Namespace, template.Name = d.Namespace, d.Name
			users.Add("Deployment", template)
		}
		return users, cmp.Or(err, deploymentsErr)
	})
	return v
}

// inferServing goes by the ready pods where a capture has no EndpointSlices, as their controller does.
// A Service that cannot be judged in that way counts as serving, so that nothing is claimed of it.
func (v *View) inferServing(serving map[client.ObjectKey]bool) error {
	services, servicesErr := ServiceList(v)
	pods, podsErr := Pods(v)
	for _, service := range services {
		if v.Covers(service.Namespace, schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}) == nil {
			continue
		}
		unknown := len(service.Spec.Selector) == 0 || service.Spec.PublishNotReadyAddresses || v.CoversBackend(service.Namespace) != nil
		serving[client.ObjectKeyFromObject(service)] = unknown || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Namespace == service.Namespace && Selects(service, pod.Labels) && podutil.IsPodReady(pod)
		})
	}
	return cmp.Or(servicesErr, podsErr)
}

// Behind finds the Deployment whose pods a Service selects, or nil. Of several, it takes the one that is meant to run most.
func (v *View) Behind(service *corev1.Service) (found *appsv1.Deployment, err error) {
	if service == nil {
		return nil, nil
	}
	deployments, err := Deployments(v)
	for _, d := range deployments {
		selected := d.Namespace == service.Namespace && Selects(service, d.Spec.Template.Labels) && d.DeletionTimestamp == nil
		if selected && (found == nil || *d.Spec.Replicas > *found.Spec.Replicas) {
			found = d
		}
	}
	return found, err
}
