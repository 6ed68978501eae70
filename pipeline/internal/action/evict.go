package action

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// EvictPods evicts those very pods, for their controllers to replace. It takes one ready pod at a time, and waits while a
// disruption budget forbids that.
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
		a.Unready = a.Unready && !podutil.IsPodReady(&pod)
	}
	return a
}

func (a EvictPods) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	var pods []*corev1.Pod
	for _, ref := range a.Pods {
		pod, err := get[corev1.Pod](ctx, s, Key(ref.Key()))
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		recovered := a.Unready && podutil.IsPodReady(pod)
		if err == nil && pod.UID == ref.UID && pod.DeletionTimestamp == nil && !recovered {
			pods = append(pods, pod)
		}
	}
	return onlyIf(len(pods) > 0, func(save Save) error {
		return evictAll(pods, func(pod *corev1.Pod) error { return evictOwn(ctx, s.Kube, save, pod) })
	}), nil
}

// Commands delete, because kubectl has no command that evicts one pod.
func (a EvictPods) Commands(s *access.Systems) (commands []string) {
	for _, ref := range a.Pods {
		commands = append(commands, kubectl(s, "delete", ref))
	}
	return commands
}

// evictAll goes on past a pod that has to wait or stay, so that one workload's budget holds up no other.
func evictAll(pods []*corev1.Pod, evict func(*corev1.Pod) error) error {
	var waiting, staying error
	for _, pod := range pods {
		err := evict(pod)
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

// evictOwn is for a pod of the broken component, which may be left without a pod if it has only one.
func evictOwn(ctx context.Context, c client.Client, save Save, pod *corev1.Pod) error {
	if _, err := mayGo(ctx, c, pod); err != nil {
		return err
	}
	err := evict(ctx, c, save, pod)
	if podutil.IsPodReady(pod) || !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		return evictionError(pod, err)
	}
	// Once its pods are broken, a budget refuses to evict even those. A pod that is not ready counts for nothing in a budget:
	// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/registry/core/pod/storage/eviction.go
	return evictionError(pod, c.Delete(ctx, pod, client.Preconditions(asRead(pod))))
}

// evictOthers is for somebody else's pod, whose workload must keep serving.
func evictOthers(ctx context.Context, c client.Client, save Save, pod *corev1.Pod) error {
	only, err := mayGo(ctx, c, pod)
	if err != nil {
		return err
	}
	if only {
		return replaceOnlyPod(ctx, c, save, pod)
	}
	return evictionError(pod, evict(ctx, c, save, pod))
}

// asRead makes sure that a pod has not become ready since it was read.
func asRead(pod *corev1.Pod) metav1.Preconditions {
	return metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
}

func evict(ctx context.Context, c client.Client, save Save, pod *corev1.Pod) error {
	if err := keep(save, pod); err != nil {
		return err
	}
	return c.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: new(asRead(pod))}})
}

func evictionError(pod *corev1.Pod, err error) error {
	name := client.ObjectKeyFromObject(pod)
	if apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) {
		return NotYet(fmt.Sprintf("pod %s cannot be evicted: %v", name, err))
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("evicting pod %s: %w", name, err)
	}
	return nil
}

// mayGo lets a ready pod go only while all the other pods that its controller wants are ready, since they may be the voters of a
// quorum. only is true for a ready pod that is meant to have no other beside it.
func mayGo(ctx context.Context, c client.Client, pod *corev1.Pod) (only bool, err error) {
	name, owner := client.ObjectKeyFromObject(pod), metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind == "Job" || owner.Kind == "Node" {
		return false, NeedsPerson(fmt.Sprintf("pod %s has to be replaced by hand, because no controller would resume its work", name))
	}
	if !podutil.IsPodReady(pod) {
		return false, nil
	}
	var others, ready int64
	err = access.Each(ctx, c, &corev1.PodList{}, func(other *corev1.Pod) {
		controller := metav1.GetControllerOf(other)
		if other.UID == pod.UID || controller == nil || controller.UID != owner.UID || podutil.IsPodTerminal(other) {
			return
		}
		others++
		if other.DeletionTimestamp == nil && podutil.IsPodReady(other) {
			ready++
		}
	}, client.InNamespace(pod.Namespace))
	if err != nil {
		return false, fmt.Errorf("listing the pods beside %s: %w", name, err)
	}
	controller, err := access.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}.Get(ctx, c)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the controller of pod %s: %w", name, err)
	}
	// For a moment, a pod that has gone has no successor to count.
	for _, field := range [][]string{{"spec", "replicas"}, {"status", "desiredNumberScheduled"}} {
		if wanted, stated, _ := unstructured.NestedInt64(controller.Object, field...); stated {
			others = max(wanted-1, ready)
		}
	}
	if ready < others {
		return false, NotYet(fmt.Sprintf("only %d of the %d pods beside pod %s are ready", ready, others, name))
	}
	return others == 0, nil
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
		restart := patch(ctx, c, d, func() { annotate(&d.Spec.Template, restartedAt, time.Now().Format(time.RFC3339Nano)) })
		if err := restart(save); err != nil {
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
	surge, unavailable, err := deploymentutil.ResolveFenceposts(rolling.MaxSurge, rolling.MaxUnavailable, 1)
	return err == nil && surge > 0 && unavailable == 0
}
