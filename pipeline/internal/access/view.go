package access

import (
	"cmp"
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// View is one look at a platform. It lists each kind at most once, however many webhooks ask about it.
type View struct {
	*Systems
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
		once, _ := v.shared.LoadOrStore(key, sync.OnceValues(func() (T, error) { return read(v.ctx, v) }))
		return once.(func() (T, error))()
	}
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
	v.Serving = sync.OnceValues(func() (map[client.ObjectKey]bool, error) {
		all, err := endpointSlices(v)
		serving := map[client.ObjectKey]bool{}
		for _, slice := range all {
			service := client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
			serving[service] = serving[service] || hasReadyEndpoint(slice)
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
