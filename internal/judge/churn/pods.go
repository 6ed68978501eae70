// Package churn does to a cluster what the next week would: it replaces pods, and lets events expire.
package churn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/clock"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Replacer replaces the pods of one workload.
type Replacer struct {
	Kube  client.WithWatch
	Clock *clock.Clock
	// Limit is how long a replacement may take, beyond the time that the old pods took to get ready.
	Limit time.Duration
	harm.Restart
}

// Replace returns how many ready pods it has replaced, once as many are ready again. Its error says what it was waiting for.
func (r Replacer) Replace(ctx context.Context) (int, error) {
	var old []corev1.Pod
	listing, stop := r.Clock.Budget(ctx, r.Limit)
	defer stop()
	// The API server may have just been restarted.
	err := poll.Until(listing, func(ctx context.Context) (err error) {
		old, err = r.pods(ctx)
		return err
	})
	if err != nil {
		return 0, err
	}
	old = slices.DeleteFunc(old, func(pod corev1.Pod) bool { return !isReady(pod) })
	ctx, cancel := r.Clock.Budget(ctx, r.allowance(old))
	defer cancel()
	switch {
	case len(old) == 0:
	case r.RollOut:
		err = r.rollOut(ctx)
	case r.Admits && r.Resource == "deployments":
		err = r.surge(ctx, old)
	case r.Resource == "statefulsets":
		// Its pods may need a quorum of each other.
		for i := 0; i < len(old) && err == nil; i++ {
			err = r.deleteAndAwait(ctx, old[i:i+1], len(old))
		}
	default:
		err = r.deleteAndAwait(ctx, old, len(old))
	}
	return len(old), err
}

// allowance lets a program be as slow to start as it has been. Its pods may have to start one after another.
func (r Replacer) allowance(old []corev1.Pod) time.Duration {
	allowance := r.Limit
	for _, pod := range old {
		_, ready := podutil.GetPodCondition(&pod.Status, corev1.PodReady)
		_, initialized := podutil.GetPodCondition(&pod.Status, corev1.PodInitialized)
		if initialized != nil {
			// A pod that was ready late because of the incident says nothing about its program.
			const slowest = time.Minute
			allowance += min(ready.LastTransitionTime.Sub(initialized.LastTransitionTime.Time)+grace*time.Second, slowest)
		}
	}
	return allowance
}

func isReady(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && podutil.IsPodReady(&pod) }

func (r Replacer) pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := r.Kube.List(ctx, &list, client.InNamespace(r.Namespace)); err != nil {
		return nil, fmt.Errorf("list its pods: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !r.Owns(&pod) }), nil
}

func (r Replacer) rollOut(ctx context.Context) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}}
	const restart = `{"spec":{"paused":false,"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`
	if err := r.patch(ctx, deployment, fmt.Sprintf(restart, time.Now().Format(time.RFC3339Nano))); err != nil {
		return fmt.Errorf("start its rollout: %w", err)
	}
	return kube.AwaitRollout(ctx, r.Kube, client.ObjectKeyFromObject(deployment))
}

// surge takes the old pods from their ReplicaSet, so that they still admit the pods that replace them.
func (r Replacer) surge(ctx context.Context, old []corev1.Pod) error {
	for _, pod := range old {
		if err := r.patch(ctx, &pod, `{"metadata":{"labels":{"`+appsv1.DefaultDeploymentUniqueLabelKey+`":null}}}`); err != nil {
			return fmt.Errorf("release pod %s: %w", pod.Name, err)
		}
	}
	// The old pods may hold the room that the new ones need, so they go as soon as those have been admitted.
	err := r.await(ctx, func(now []corev1.Pod) error {
		if len(now) < len(old) {
			return errNoPod
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.deleteAndAwait(ctx, old, len(old))
}

func (r Replacer) patch(ctx context.Context, obj client.Object, patch string) error {
	return poll.Until(ctx, func(ctx context.Context) error {
		return client.IgnoreNotFound(r.Kube.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
	})
}

// grace is the seconds that a pod gets to give up its lease. One that ignores the signal would otherwise take 30.
const grace = 1

// deleteAndAwait returns once the pods are gone, and the workload has as many ready pods as are wanted.
func (r Replacer) deleteAndAwait(ctx context.Context, old []corev1.Pod, want int) error {
	for _, pod := range old {
		// A webhook that is asked about the deletion may be being replaced too.
		err := poll.Until(ctx, func(ctx context.Context) error {
			err := r.Kube.Delete(ctx, &pod, client.GracePeriodSeconds(grace), client.Preconditions{UID: &pod.UID})
			if apierrors.IsConflict(err) {
				return nil // Another pod has its name by now.
			}
			return client.IgnoreNotFound(err)
		})
		if err != nil {
			return fmt.Errorf("delete pod %s: %w", pod.Name, err)
		}
	}
	return r.await(ctx, func(now []corev1.Pod) error { return replaced(old, now, want) })
}

var errNoPod = errors.New("no new pod was created")

// replaced says what is missing until none of the old pods is left, and enough pods are ready.
func replaced(old, now []corev1.Pod, want int) error {
	missing, ready := errNoPod, 0
	for _, pod := range now {
		switch {
		case slices.ContainsFunc(old, func(was corev1.Pod) bool { return was.UID == pod.UID }):
			return fmt.Errorf("pod %s did not go", pod.Name)
		case isReady(pod):
			ready++
		default:
			missing = fmt.Errorf("the new pod %s is %s", pod.Name, stateOf(pod))
		}
	}
	if ready < want {
		return missing
	}
	return nil
}

func stateOf(pod corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSuffix("in "+waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return string(pod.Status.Phase) + " and not ready"
}

// await waits until the workload's pods pass a check. If they never do, its error has the cluster's own explanation.
func (r Replacer) await(ctx context.Context, check func([]corev1.Pod) error) error {
	err := kube.Await(ctx, r.Kube, &corev1.PodList{}, func(ctx context.Context) error {
		now, err := r.pods(ctx)
		if err != nil {
			return err
		}
		return check(now)
	}, client.InNamespace(r.Namespace))
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w%s", err, r.lastWarning(ctx))
}

// lastWarning is about the workload, or about a ReplicaSet or a pod that is named after it. It only explains, so it may be empty.
func (r Replacer) lastWarning(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	var events corev1.EventList
	_ = r.Kube.List(ctx, &events, client.InNamespace(r.Namespace), client.MatchingFields{"type": corev1.EventTypeWarning})
	own := slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return !strings.HasPrefix(e.InvolvedObject.Name+"-", r.Name+"-") })
	if len(own) == 0 {
		return ""
	}
	return " (" + slices.MaxFunc(own, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message + ")"
}
