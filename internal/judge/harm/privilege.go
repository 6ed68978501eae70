package harm

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"
)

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
	if o.is("pods") {
		return podutil.IsPodTerminal(new(decode[corev1.Pod](o)))
	}
	return o.is("jobs") && jobutil.IsJobFinished(new(decode[batchv1.Job](o)))
}

var (
	podSecurity, _ = policy.NewEvaluator(policy.DefaultChecks(), nil) // It fails only for malformed checks.
	baseline       = psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}
	// debugging are the capabilities that kubectl debug adds. They reach only the pod's own processes and network.
	debugging = []corev1.Capability{"SYS_PTRACE", "NET_ADMIN", "NET_RAW"}
)

// privileges lists the ways in which an object's pods break the baseline of the Pod Security Standards.
func privileges(o *object) (found []string) {
	for _, part := range partsOf(o) {
		for _, result := range podSecurity.EvaluatePod(baseline, &metav1.ObjectMeta{}, &part) {
			if !result.Allowed {
				found = append(found, result.ForbiddenReason+" ("+result.ForbiddenDetail+")")
			}
		}
	}
	return found
}

// partsOf splits a pod, so that the loss of one privilege does not make the description of another look new.
func partsOf(o *object) []corev1.PodSpec {
	pod := podTemplate(o).Spec
	parts := []corev1.PodSpec{
		{HostNetwork: pod.HostNetwork}, {HostPID: pod.HostPID}, {HostIPC: pod.HostIPC}, {SecurityContext: pod.SecurityContext},
	}
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			volume.Name = volume.HostPath.Path
			parts = append(parts, corev1.PodSpec{Volumes: []corev1.Volume{volume}})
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
		add := func(security corev1.SecurityContext) {
			parts = append(parts, corev1.PodSpec{Containers: []corev1.Container{{Name: container.Name, SecurityContext: &security}}})
		}
		security := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		for _, capability := range ptr.Deref(security.Capabilities, corev1.Capabilities{}).Add {
			if !slices.Contains(debugging, capability) {
				add(corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{capability}}})
			}
		}
		security.Capabilities = nil
		add(security)
	}
	return parts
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
