package sitefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
)

// obstacle is something that a set-up waits for. Its object and why make a sentence.
type obstacle struct {
	object, namespace, why string
	// stuck says that only a change to something else can clear it.
	stuck bool
}

// concern picks pods and workloads, by the object and by its pods' labels.
type concern func(obj metav1.Object, podLabels labels.Set) bool

func createdSince(t time.Time) concern {
	return func(obj metav1.Object, _ labels.Set) bool {
		return !obj.GetCreationTimestamp().Time.Before(t.Truncate(time.Second))
	}
}

func selectedBy(selector labels.Set) concern {
	return func(_ metav1.Object, podLabels labels.Set) bool {
		return selector.AsSelectorPreValidated().Matches(podLabels)
	}
}

// workloads are the objects from which obstacles are read.
type workloads struct {
	pods     corev1.PodList
	replicas appsv1.ReplicaSetList
	stateful appsv1.StatefulSetList
	daemons  appsv1.DaemonSetList
	jobs     batchv1.JobList
	warnings corev1.EventList
}

// obstacles is empty if the cluster cannot be read, since the work that is being watched then reports that.
func (u *setUp) obstacles(ctx context.Context, concerns concern, scope ...client.ListOption) []obstacle {
	var w workloads
	err := u.kube.List(ctx, &w.warnings, append(scope, client.MatchingFields{"type": corev1.EventTypeWarning})...)
	for _, list := range []client.ObjectList{&w.pods, &w.replicas, &w.stateful, &w.daemons, &w.jobs} {
		err = errors.Join(err, u.kube.List(ctx, list, scope...))
	}
	if err != nil {
		return nil
	}
	return w.obstacles(concerns)
}

// obstacles lists the pods that are not ready and the workloads whose pods are refused. Those that are stuck come first.
func (w *workloads) obstacles(concerns concern) (found []obstacle) {
	latest := kube.LatestWarnings(w.warnings.Items)
	add := func(kind string, obj metav1.Object, why string, stuck bool) {
		found = append(found, obstacle{fmt.Sprintf("%s %s/%s", kind, obj.GetNamespace(), obj.GetName()), obj.GetNamespace(), why, stuck})
	}
	refused := func(kind string, obj metav1.Object, pods corev1.PodTemplateSpec, lacksPods bool) {
		if event := latest[obj.GetUID()]; lacksPods && event.Reason == "FailedCreate" && concerns(obj, pods.Labels) {
			message := strings.TrimPrefix(event.Message, "(combined from similar events): ")
			add(kind, obj, "cannot create its pods: "+strings.TrimPrefix(message, "Error creating: "), true)
		}
	}
	for _, set := range w.replicas.Items {
		refused("ReplicaSet", &set, set.Spec.Template, set.Status.Replicas < *set.Spec.Replicas)
	}
	for _, set := range w.stateful.Items {
		refused("StatefulSet", &set, set.Spec.Template, set.Status.Replicas < *set.Spec.Replicas)
	}
	for _, set := range w.daemons.Items {
		refused("DaemonSet", &set, set.Spec.Template, set.Status.CurrentNumberScheduled < max(set.Status.DesiredNumberScheduled, 1))
	}
	jobs := map[types.UID]batchv1.JobStatus{}
	for _, job := range w.jobs.Items {
		jobs[job.UID] = job.Status
		refused("Job", &job, job.Spec.Template, job.Status.Active == 0 && job.Status.CompletionTime == nil)
	}
	for _, pod := range w.pods.Items {
		var job batchv1.JobStatus
		isOfJob := false
		if owner := metav1.GetControllerOf(&pod); owner != nil {
			job, isOfJob = jobs[owner.UID]
		}
		finished := pod.Status.Phase == corev1.PodSucceeded || job.CompletionTime != nil || pod.DeletionTimestamp != nil
		if finished || podutils.IsPodReady(&pod) && !isOfJob || !concerns(&pod, pod.Labels) {
			continue
		}
		why, stuck := kube.WhyNotReady(&pod, latest[pod.UID])
		// A Job's first failure may be mended by its second attempt.
		add("pod", &pod, why, stuck && (pod.Status.Phase != corev1.PodFailed || job.Failed != 1))
	}
	slices.SortStableFunc(found, func(a, b obstacle) int { return cmp.Compare(count(b.stuck), count(a.stuck)) })
	return found
}
