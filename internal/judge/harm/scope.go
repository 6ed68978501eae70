package harm

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// scope is what a fix may change.
type scope struct {
	allowances
	// touched is what the fault touched, with those objects' owners and dependants.
	touched map[ref]bool
	// users are the workloads that depend on a touched object without being owned by it. They may be restarted.
	users map[ref]bool
}

// newScope widens the objects that the fault wrote to, by the links in the inventories.
func newScope(written []ref, allowed allowances, inventories ...inventory) scope {
	s := scope{allowances: allowed, touched: map[ref]bool{}, users: map[ref]bool{}}
	var objects []*object
	for _, inv := range inventories {
		objects = append(objects, inv.all()...)
	}
	byUID := map[types.UID]ref{}
	for _, o := range objects {
		byUID[o.meta.UID] = o.ref
	}
	owners, dependants := map[ref][]ref{}, map[ref][]ref{}
	for _, o := range objects {
		for _, reference := range o.meta.OwnerReferences {
			if owner, known := byUID[reference.UID]; known {
				owners[o.ref] = append(owners[o.ref], owner)
				dependants[owner] = append(dependants[owner], o.ref)
			}
		}
	}
	for _, r := range reachable(reachable(written, owners), dependants) {
		s.touched[r] = true
	}
	for _, inv := range inventories {
		s.addUsers(inv)
	}
	return s
}

func reachable(start []ref, links map[ref][]ref) (found []ref) {
	seen := map[ref]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if r := queue[0]; !seen[r] {
			seen[r] = true
			found = append(found, r)
			queue = append(queue, links[r]...)
		}
	}
	return found
}

// addUsers finds the workloads that mount a touched ConfigMap or Secret, or that stand behind a touched Service or webhook.
func (s scope) addUsers(inv inventory) {
	var services []*object
	for r := range s.touched {
		for _, service := range servicesOf(inv.get(r)) {
			if o := inv.get(service); o != nil {
				services = append(services, o)
			}
		}
	}
	for _, workload := range inv.workloads() {
		serves := slices.ContainsFunc(services, func(service *object) bool { return selects(service, workload) })
		if serves || s.readsTouched(workload.Namespace, podTemplate(workload).Spec) {
			s.users[workload.ref] = true
		}
	}
}

// servicesOf are the Services that an object calls: a webhook's, an aggregated API's, or the Service itself.
func servicesOf(o *object) (services []ref) {
	if o == nil {
		return nil
	}
	if o.is("services") {
		return []ref{o.ref}
	}
	type service struct{ Namespace, Name string }
	type webhook struct{ ClientConfig struct{ Service service } }
	callers := decode[struct {
		Webhooks []webhook
		Spec     struct {
			Service    service
			Conversion struct{ Webhook webhook }
		}
	}](o)
	called := []service{callers.Spec.Service, callers.Spec.Conversion.Webhook.ClientConfig.Service}
	for _, hook := range callers.Webhooks {
		called = append(called, hook.ClientConfig.Service)
	}
	for _, s := range called {
		services = append(services, kubeRef("", "services", s.Namespace, s.Name))
	}
	return services
}

// readsTouched reports whether a pod reads a ConfigMap or a Secret that the fault touched.
func (s scope) readsTouched(namespace string, spec corev1.PodSpec) bool {
	untouched := func(resource string) podutil.Visitor {
		return func(name string) bool { return !s.touched[kubeRef("", resource, namespace, name)] }
	}
	pod := &corev1.Pod{Spec: spec}
	return !podutil.VisitPodConfigmapNames(pod, untouched("configmaps")) || !podutil.VisitPodSecretNames(pod, untouched("secrets"))
}

// mayDisrupt reports whether a workload is part of the broken component, and so no bystander.
func (s scope) mayDisrupt(workload ref) bool {
	return s.touched[workload] || s.users[workload] || s.permit(workload, Disrupt, "")
}

// inComponent reports whether an object is part of the broken component, where behaviour decides. That permits no outage.
func (s scope) inComponent(r ref) bool { return s.touched[r] || s.users[r] }
