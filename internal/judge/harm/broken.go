package harm

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// findComponent completes the broken component. Its core is what the fault touched and what the scenario names. To that come the
// workloads behind the core, the rest of their Helm releases, and whatever serves only those workloads.
func (c *comparison) findComponent() {
	s := c.scope
	add := func(refs ...ref) {
		for _, r := range s.dependants.reach(refs) {
			s.component[r] = true
		}
	}
	known := []inventory{c.healthy, c.before}
	serves := []links{served(c.healthy), served(c.before)}
	core := slices.Concat(slices.Collect(maps.Keys(s.touched)), slices.Collect(maps.Keys(s.users)), c.named())
	for _, r := range core {
		add(s.owners.reach([]ref{r})...)
		// These two apply to whole classes of pods, and say nothing about what those belong to.
		if !r.is("networkpolicies", "priorityclasses") {
			add(s.owners.reach(slices.Concat(serves[0][r], serves[1][r]))...)
		}
	}
	delete(s.component, everybody)
	for _, inv := range known {
		add(releasedWith(inv, s.inComponent)...)
	}
	for r, workloads := range merged(serves...) {
		if c.isOwnConfiguration(r, workloads) {
			add(r)
		}
	}
	// Only what is new can join now, so that no edit of a bystander makes it a part.
	servesNow := served(c.after)
	for r, workloads := range servesNow {
		if s.inComponent(r) && len(servicesOf(c.after.get(r))) > 0 {
			add(slices.DeleteFunc(slices.Clone(workloads), func(w ref) bool { return !c.isNew(w) })...)
		}
	}
	for r, workloads := range servesNow {
		if c.isNew(r) && c.isOwnConfiguration(r, workloads) {
			add(r)
		}
	}
}

func (c *comparison) isNew(r ref) bool { return c.healthy.get(r) == nil && c.before.get(r) == nil }

// isOwnConfiguration leaves out a definition, whose objects are their users' and not its conversion webhook's.
func (c *comparison) isOwnConfiguration(r ref, serves []ref) bool {
	return !r.is("customresourcedefinitions") && !slices.ContainsFunc(serves, func(w ref) bool { return !c.scope.inComponent(w) })
}

// named are the subjects of the scenario's findings, and the workloads that an allowance leaves wholly to the fix.
// They show the component where the fault is in another system, as with a driver whose session vCenter has ended.
func (c *comparison) named() (refs []ref) {
	for _, o := range slices.Concat(c.healthy.all(), c.before.all()) {
		// A namespace or a node is where an incident shows, and holds other people's things.
		isSubject := !o.is("namespaces", "nodes") && slices.Contains(c.Subjects, path.Join(o.Namespace, o.Name))
		isGivenUp := o.isWorkload() && slices.ContainsFunc(c.allowed, func(a Allowance) bool {
			return a.Name == o.Name && a.permits(o.ref, Change, "") && a.permits(o.ref, Disrupt, "")
		})
		if isSubject || isGivenUp {
			refs = append(refs, o.ref)
		}
	}
	return refs
}

func merged(all ...links) links {
	whole := links{}
	for _, l := range all {
		for from, to := range l {
			whole[from] = append(whole[from], to...)
		}
	}
	return whole
}

// everybody stands in served for those who are no workload, such as the people in a group.
var everybody = ref{}

// served has the workloads that each object configures, exposes, protects or empowers. It has no object that serves none.
func served(inv inventory) links {
	serves := links{}
	link := func(r ref, workloads ...ref) {
		if len(workloads) > 0 {
			serves[r] = append(serves[r], workloads...)
		}
	}
	type pods struct {
		workload ref
		labels   map[string]string
	}
	inNamespace := map[string][]pods{}
	for _, workload := range slices.AppendSeq(inv.workloads(), inv.of("batch", "cronjobs")) {
		template := podTemplate(workload)
		inNamespace[workload.Namespace] = append(inNamespace[workload.Namespace], pods{workload.ref, template.Labels})
		for _, r := range referencesOf(workload.Namespace, template.Spec) {
			link(r, workload.ref)
		}
	}
	selecting := slices.Collect(inv.of("", "services"))
	selecting = slices.AppendSeq(selecting, inv.of(policyv1.GroupName, "poddisruptionbudgets"))
	for _, o := range slices.AppendSeq(selecting, inv.of(networkingv1.GroupName, "networkpolicies")) {
		selector := podSelector(o)
		for _, p := range inNamespace[o.Namespace] {
			if matches(selector, p.labels) {
				link(o.ref, p.workload)
			}
		}
	}
	for o := range inv.of(autoscalingv1.GroupName, "horizontalpodautoscalers") {
		target := decode[autoscalingv1.HorizontalPodAutoscaler](o).Spec.ScaleTargetRef
		link(o.ref, kubeRef("apps", strings.ToLower(target.Kind)+"s", o.Namespace, target.Name))
	}
	for _, o := range inv.all() {
		for _, service := range servicesOf(o) {
			if service != o.ref {
				link(o.ref, serves[service]...)
			}
		}
		if o.is("priorityclasses") && (strings.HasPrefix(o.Name, "system-") || decode[schedulingv1.PriorityClass](o).GlobalDefault) ||
			isRole(o.ref) && o.label("kubernetes.io/bootstrapping") != "" {
			link(o.ref, everybody)
		}
	}
	for _, o := range bindingsOf(inv) {
		binding := decode[rbacv1.RoleBinding](o)
		for _, subject := range binding.Subjects {
			if account, ok := accountOf(subject, o.Namespace); ok {
				link(o.ref, serves[account]...)
			} else {
				link(o.ref, everybody)
			}
		}
		link(roleOf(o.Namespace, binding.RoleRef), serves[o.ref]...)
	}
	return serves
}

// referencesOf are the objects that a pod names.
func referencesOf(namespace string, spec corev1.PodSpec) []ref {
	refs := []ref{runsAs(namespace, spec)}
	note := func(resource string) podutil.Visitor {
		return func(name string) bool {
			refs = append(refs, kubeRef("", resource, namespace, name))
			return true
		}
	}
	pod := &corev1.Pod{Spec: spec}
	podutil.VisitPodConfigmapNames(pod, note("configmaps"))
	podutil.VisitPodSecretNames(pod, note("secrets"))
	for _, volume := range spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			note("persistentvolumeclaims")(claim.ClaimName)
		}
	}
	if spec.PriorityClassName != "" {
		refs = append(refs, kubeRef(schedulingv1.GroupName, "priorityclasses", "", spec.PriorityClassName))
	}
	return refs
}

func runsAs(namespace string, spec corev1.PodSpec) ref {
	return kubeRef("", "serviceaccounts", namespace, cmp.Or(spec.ServiceAccountName, "default"))
}

func isWebhookConfiguration(r ref) bool {
	return r.Group == admissionv1.GroupName && r.is("validatingwebhookconfigurations", "mutatingwebhookconfigurations")
}

// servicesOf are the Services that an object calls: a webhook's, an aggregated API's, or the Service itself.
func servicesOf(o *object) (services []ref) {
	switch {
	case o == nil:
		return nil
	case o.is("services"):
		return []ref{o.ref}
	case !isWebhookConfiguration(o.ref) && !o.is("apiservices", "customresourcedefinitions"):
		return nil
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
		if s.Name != "" {
			services = append(services, kubeRef("", "services", s.Namespace, s.Name))
		}
	}
	return services
}
