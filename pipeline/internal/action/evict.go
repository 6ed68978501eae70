package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// EvictPods evicts those very pods, for their controllers to replace. It waits while a disruption budget forbids that.
type EvictPods struct {
	Pods []access.Ref `json:"pods"`
	// Unready says that the pods were chosen because they are not ready, so that one which has recovered is left alone.
	Unready bool `json:"unready,omitempty"`
}

// Replace evicts pods of the component that is broken.
func Replace(pods ...corev1.Pod) EvictPods {
	a := EvictPods{Unready: true}
	for _, pod := range pods {
		a.Pods = append(a.Pods, RefOf(&pod))
		a.Unready = a.Unready && !podutils.IsPodReady(&pod)
	}
	return a
}

func (a EvictPods) remaining(ctx context.Context, s *access.Systems) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	for _, ref := range a.Pods {
		_, pod, err := get[corev1.Pod](ctx, s, Key(ref.Key()))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		recovered := a.Unready && podutils.IsPodReady(pod)
		if pod.UID == ref.UID && pod.DeletionTimestamp == nil && !recovered {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

func (a EvictPods) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	pods, err := a.remaining(ctx, s)
	return len(pods) > 0, err
}

func (a EvictPods) Do(ctx context.Context, s *access.Systems, save Save) error {
	pods, err := a.remaining(ctx, s)
	if err != nil {
		return err
	}
	c, err := s.Kube()
	if err != nil {
		return err
	}
	return evictAll(ctx, c, save, pods, false)
}

// Commands delete, because kubectl has no command that evicts one pod.
func (a EvictPods) Commands(s *access.Systems) (commands []string) {
	for _, ref := range a.Pods {
		commands = append(commands, kubectl(s, "delete", ref))
	}
	return commands
}

// evictAll goes on past a pod that has to wait or stay, so that one workload's budget holds up no other.
func evictAll(ctx context.Context, c client.Client, save Save, pods []*corev1.Pod, keepServing bool) error {
	var waiting, staying error
	for _, pod := range pods {
		err := evict(ctx, c, save, pod, keepServing)
		_, waits := errors.AsType[NotYet](err)
		_, stays := errors.AsType[NeedsPerson](err)
		switch {
		case waits:
			waiting = err
		case stays:
			staying = errors.Join(staying, err)
		case err != nil:
			return err
		}
	}
	if waiting != nil {
		return waiting
	}
	return staying
}

func evict(ctx context.Context, c client.Client, save Save, pod *corev1.Pod, keepServing bool) error {
	name := client.ObjectKeyFromObject(pod)
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind == "Job" || owner.Kind == "Node" {
		return NeedsPerson(fmt.Sprintf("pod %s has to be replaced by hand, because no controller would resume its work", name))
	}
	if keepServing && podutils.IsPodReady(pod) {
		siblings, err := siblingsOf(ctx, c, pod)
		if err != nil {
			return err
		}
		serving := func(other corev1.Pod) bool { return other.DeletionTimestamp == nil && podutils.IsPodReady(&other) }
		if len(siblings) == 0 {
			return replaceOnlyPod(ctx, c, save, pod)
		}
		if !slices.ContainsFunc(siblings, serving) {
			return NotYet(fmt.Sprintf("pod %s is its workload's last ready pod", name))
		}
	}
	if err := keep(c, save, pod); err != nil {
		return err
	}
	// The resource version makes sure that the pod has not become ready since it was read.
	asRead := &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
	err := c.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: asRead}})
	if apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) {
		return NotYet(fmt.Sprintf("pod %s cannot be evicted: %v", name, err))
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("evicting pod %s: %w", name, err)
	}
	return nil
}

// siblingsOf lists the other pods of a pod's controller. Those of an older ReplicaSet do not count, as a rollout is removing them.
func siblingsOf(ctx context.Context, c client.Client, pod *corev1.Pod) (siblings []corev1.Pod, err error) {
	owner := metav1.GetControllerOf(pod)
	err = access.Pages(ctx, c, &corev1.PodList{}, func(page *corev1.PodList) {
		for _, other := range page.Items {
			controller := metav1.GetControllerOf(&other)
			if other.UID != pod.UID && controller != nil && controller.UID == owner.UID && !finished(&other) {
				siblings = append(siblings, other)
			}
		}
	}, client.InNamespace(pod.Namespace))
	return siblings, err
}

// restartedAt is the annotation that kubectl rollout restart sets.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// replaceOnlyPod restarts a Deployment of one replica, if it starts the new pod before it stops the old one.
func replaceOnlyPod(ctx context.Context, c client.Client, save Save, pod *corev1.Pod) error {
	name := client.ObjectKeyFromObject(pod)
	d, err := deploymentOf(ctx, c, pod)
	switch {
	case err != nil:
		return err
	case d != nil && replicas(d) > 1:
		return NotYet(fmt.Sprintf("pod %s is its workload's last ready pod", name))
	case d == nil || !surges(d):
		return NeedsPerson(fmt.Sprintf("pod %s has to be replaced by its owner, because its workload would have no pod meanwhile", name))
	}
	if d.Spec.Template.Annotations[restartedAt] == pod.Annotations[restartedAt] {
		err := patch(ctx, c, save, d, func(d *appsv1.Deployment) {
			annotate(&d.Spec.Template, restartedAt, time.Now().Format(time.RFC3339Nano))
		})
		if err != nil {
			return fmt.Errorf("restarting deployment %s: %w", d.Name, err)
		}
	}
	return NotYet(fmt.Sprintf("deployment %s has not yet replaced pod %s", d.Name, name))
}

// deploymentOf returns nil for a pod that no Deployment owns.
func deploymentOf(ctx context.Context, c client.Client, pod *corev1.Pod) (*appsv1.Deployment, error) {
	set, d := &appsv1.ReplicaSet{}, &appsv1.Deployment{}
	var child client.Object = pod
	for _, parent := range []client.Object{set, d} {
		owner := metav1.GetControllerOf(child)
		if owner == nil || owner.Kind != RefOf(parent).Kind {
			return nil, nil
		}
		if err := c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, parent); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		child = parent
	}
	return d, nil
}

func surges(d *appsv1.Deployment) bool {
	rolling := d.Spec.Strategy.RollingUpdate
	if d.Spec.Paused || rolling == nil {
		return false
	}
	surge, surgeErr := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true)
	unavailable, unavailableErr := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, 1, false)
	return surgeErr == nil && unavailableErr == nil && surge > 0 && unavailable == 0
}
