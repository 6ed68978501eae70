package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// RollBack gives a Deployment the template of an earlier ReplicaSet. It needs the Deployment still to have the template whose
// digest is From, and that revision never to have become available.
type RollBack struct {
	Deployment Key    `json:"deployment"`
	From       string `json:"from"`
	ReplicaSet string `json:"replicaSet"`
	Revision   int    `json:"revision"`
	// Service makes the rollback needless by having an endpoint, as it may after an earlier plan.
	Service Key `json:"service,omitzero"`
}

// NeverRolledOut reports whether a Deployment's own status proves that its latest revision has never finished rolling out.
// The controller gives the Progressing condition the reason NewReplicaSetAvailable when a rollout completes, and keeps that
// reason if the pods fail later: https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/deployment/progress.go
func NeverRolledOut(d *appsv1.Deployment) bool {
	progress := Condition(d, appsv1.DeploymentProgressing)
	unfinished := []string{"NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated", deploymentutil.TimedOutReason}
	return !d.Spec.Paused && d.Status.ObservedGeneration >= d.Generation && slices.Contains(unfinished, progress.Reason)
}

// Condition is empty if the Deployment does not have it.
func Condition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	return ptr.Deref(deploymentutil.GetDeploymentCondition(d.Status, kind), appsv1.DeploymentCondition{})
}

// Revision is the number that the Deployment's controller has given a ReplicaSet.
func Revision(set appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"]) // A ReplicaSet without a number sorts as the oldest.
	return n
}

// MayHaveServed says why a Deployment's latest revision may be a good one. It is empty if that revision has never been available.
func MayHaveServed(d *appsv1.Deployment, sets []appsv1.ReplicaSet, pods []corev1.Pod) string {
	if !NeverRolledOut(d) || len(sets) == 0 {
		return "this revision has been available, or may have been"
	}
	latest := slices.MaxFunc(sets, func(a, b appsv1.ReplicaSet) int { return Revision(a) - Revision(b) })
	// The controller adds this annotation when it gives an old ReplicaSet a new revision, as after kubectl rollout undo.
	if earlier := latest.Annotations["deployment.kubernetes.io/revision-history"]; earlier != "" {
		return "somebody has gone back to this revision, which ran before as revision " + earlier
	}
	const soonAfter = 10 * time.Minute
	var later, original bool
	for _, pod := range pods {
		if !metav1.IsControlledBy(&pod, &latest) {
			continue
		}
		if hasBeenReady(pod) {
			return "pod " + pod.Name + " of this revision has been ready"
		}
		if pod.CreationTimestamp.Sub(latest.CreationTimestamp.Time) > soonAfter {
			later = true
		} else {
			original = true
		}
	}
	if later && !original {
		return "the first pods of this revision are gone, and may have been ready"
	}
	return ""
}

// Installer names the tool or the operator that made a Deployment's latest revision, and is empty if none did. Rolling back only the
// Deployment would leave the rest of its release, such as new CustomResourceDefinitions, ahead of the pods.
func Installer(ctx context.Context, s *access.Systems, key Key) (name string, err error) {
	d, err := get[appsv1.Deployment](ctx, s, key)
	if err != nil {
		return "", err
	}
	if owner := metav1.GetControllerOf(d); owner != nil {
		return owner.Kind + " " + owner.Name, nil
	}
	var last metav1.ManagedFieldsEntry
	for _, entry := range d.ManagedFields {
		if owns(entry, "template") && !entry.Time.Before(last.Time) {
			last = entry
		}
	}
	if declaringManager.MatchString(last.Manager) {
		return last.Manager, nil
	}
	return "", nil
}

// hadItsChance is true once a pod has crashed twice, or has had three minutes. One failed pull or start may pass.
func hadItsChance(pod corev1.Pod, now time.Time) bool {
	crashesAgain := func(c corev1.ContainerStatus) bool {
		return c.RestartCount > 1 || c.RestartCount == 1 && c.State.Running == nil
	}
	return now.Sub(pod.CreationTimestamp.Time) > 3*time.Minute ||
		slices.ContainsFunc(access.ContainerStatuses(&pod), crashesAgain)
}

// hasBeenReady relies on the Ready condition of a pod that has never been ready keeping the time of the pod's start.
func hasBeenReady(pod corev1.Pod) bool {
	const firstReport = time.Minute
	started := ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp)
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && (c.Status == corev1.ConditionTrue || c.LastTransitionTime.Sub(started.Time) > firstReport)
	})
}

func (a RollBack) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	now, nowErr := get[appsv1.Deployment](ctx, s, a.Deployment)
	earlier, earlierErr := get[appsv1.ReplicaSet](ctx, s, Key{a.Deployment.Namespace, a.ReplicaSet})
	delete(earlier.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	template := Digest(now.Spec.Template)
	if err := cmp.Or(nowErr, earlierErr); err != nil || template == Digest(earlier.Spec.Template) {
		return nil, err
	}
	if template != a.From {
		return nil, Changed("deployment " + now.Name + " has a newer revision")
	}
	serves, servesErr := access.Serves(ctx, s.Kube, client.ObjectKey(a.Service))
	sets, setsErr := access.ReplicaSetsOf(ctx, s.Kube, now)
	pods, podsErr := access.PodsOf(ctx, s.Kube, now)
	if err := cmp.Or(servesErr, setsErr, podsErr); err != nil || serves {
		return nil, err
	}
	if doubt := MayHaveServed(now, sets, pods); doubt != "" {
		return nil, Changed("deployment " + now.Name + " is not rolled back: " + doubt)
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !hadItsChance(pod, s.Now()) {
			return nil, NotYet("pod " + pod.Name + " may yet start")
		}
	}
	return patch(ctx, s.Kube, now, func() { now.Spec.Template = earlier.Spec.Template }), nil
}

func (a RollBack) Commands(s *access.Systems) []string {
	d := a.Deployment
	return []string{s.Kubectl("rollout", "undo", "-n", d.Namespace, "deployment/"+d.Name, fmt.Sprint("--to-revision=", a.Revision))}
}
