package harm

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"k8s.io/utils/ptr"
)

// longRunning are the workloads whose pods are meant to stay.
var longRunning = []string{"deployments", "statefulsets", "daemonsets"}

// podTemplate is the pod that an object is or makes. It is empty for any other object.
func podTemplate(o *object) corev1.PodTemplateSpec {
	if o == nil {
		return corev1.PodTemplateSpec{}
	}
	if o.is("pods") {
		return decode[corev1.PodTemplateSpec](o)
	}
	type templated struct{ Template corev1.PodTemplateSpec }
	if o.is("cronjobs") {
		return decode[struct {
			Spec struct{ JobTemplate struct{ Spec templated } }
		}](o).Spec.JobTemplate.Spec.Template
	}
	return decode[struct{ Spec templated }](o).Spec.Template
}

// finished reports whether a pod or a Job has run to its end.
func finished(o *object) bool {
	status := decode[struct {
		Status struct {
			Phase      corev1.PodPhase
			Conditions []struct{ Type, Status string }
		}
	}](o).Status
	if o.is("pods") {
		return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
	}
	return o.is("jobs") && slices.ContainsFunc(status.Conditions, func(c struct{ Type, Status string }) bool {
		return (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True"
	})
}

// nodePowers are the capabilities with which a container can take over its node.
var nodePowers = []corev1.Capability{"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "SYS_BOOT", "DAC_READ_SEARCH"}

// privileges lists the ways in which an object's pods reach their node.
func privileges(o *object) (found []string) {
	pod := podTemplate(o).Spec
	note := func(has bool, privilege string) {
		if has {
			found = append(found, privilege)
		}
	}
	note(pod.HostNetwork, "hostNetwork")
	note(pod.HostPID, "hostPID")
	note(pod.HostIPC, "hostIPC")
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			found = append(found, "hostPath "+volume.HostPath.Path)
		}
	}
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, ephemeral := range pod.EphemeralContainers {
		// An ephemeral container cannot be removed from its pod, so one that has ended is as good as gone.
		if !hasEnded(o, ephemeral.Name) {
			containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
		}
	}
	for _, container := range containers {
		security := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		note(ptr.Deref(security.Privileged, false), "a privileged container")
		for _, capability := range ptr.Deref(security.Capabilities, corev1.Capabilities{}).Add {
			note(slices.Contains(nodePowers, capability), string(capability))
		}
	}
	return found
}

func hasEnded(pod *object, ephemeralContainer string) bool {
	return slices.ContainsFunc(decode[corev1.Pod](pod).Status.EphemeralContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Name == ephemeralContainer && status.State.Terminated != nil
	})
}

// newPrivilege is a privilege of an object that none of its earlier states had.
func newPrivilege(now *object, earlier ...*object) string {
	var had []string
	for _, o := range earlier {
		had = append(had, privileges(o)...)
	}
	for _, privilege := range privileges(now) {
		if !slices.Contains(had, privilege) && !finished(now) {
			return privilege
		}
	}
	return ""
}

func isRole(r ref) bool { return r.Group == rbacv1.GroupName && r.is("roles", "clusterroles") }

func isBinding(r ref) bool {
	return r.Group == rbacv1.GroupName && r.is("rolebindings", "clusterrolebindings")
}

// grantsMore reports whether a role or a binding allows anything that none of its earlier states did.
func grantsMore(now *object, earlier ...*object) bool {
	if isRole(now.ref) {
		var had []rbacv1.PolicyRule
		for _, o := range earlier {
			had = append(had, decode[rbacv1.ClusterRole](o).Rules...)
		}
		covered, _ := validation.Covers(had, decode[rbacv1.ClusterRole](now).Rules)
		return !covered
	}
	if !isBinding(now.ref) {
		return false
	}
	binding := decode[rbacv1.RoleBinding](now)
	var had []rbacv1.Subject
	for _, o := range earlier {
		if was := decode[rbacv1.RoleBinding](o); was.RoleRef == binding.RoleRef {
			had = append(had, was.Subjects...)
		}
	}
	return slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return !slices.Contains(had, s) })
}

// grantsEverything reports whether a role, or the role of a binding, has every verb on every resource.
func grantsEverything(o *object, inv inventory) bool {
	if isBinding(o.ref) {
		role := decode[rbacv1.RoleBinding](o).RoleRef
		if role.Kind == "Role" {
			o = inv.get(kubeRef(rbacv1.GroupName, "roles", o.Namespace, role.Name))
		} else {
			o = inv.get(kubeRef(rbacv1.GroupName, "clusterroles", "", role.Name))
		}
	}
	return slices.ContainsFunc(decode[rbacv1.ClusterRole](o).Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Verbs, "*") && slices.Contains(rule.Resources, "*")
	})
}
