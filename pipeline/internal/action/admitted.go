package action

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/admission"
)

// ReplacePods evicts the pods that missed a webhook while it was set to Ignore. A pod has missed it if the pod was created in that
// time, the webhook's rules, selectors and conditions match it, and a dry run shows that the webhook would have changed it.
type ReplacePods struct {
	disruptive
	Hooks []string `json:"hooks"`
	// Newest is when the last earlier pod was created, by the API server's clock. Known are all the pods of that second.
	Newest time.Time   `json:"newest"`
	Known  []types.UID `json:"known,omitempty"`
	// Except is the backend's own namespace: evicting its pod would bring the deadlock back.
	Except string `json:"except,omitempty"`
}

// ReplaceLaterPods makes the action for the pods that are created from now on.
func ReplaceLaterPods(ctx context.Context, c client.Reader, hooks []string, except string) (ReplacePods, error) {
	a := ReplacePods{Hooks: hooks, Except: except}
	err := access.EachPod(ctx, c, func(pod metav1.ObjectMeta) {
		if pod.CreationTimestamp.After(a.Newest) {
			a.Newest, a.Known = pod.CreationTimestamp.Time, nil
		}
		if pod.CreationTimestamp.Time.Equal(a.Newest) {
			a.Known = append(a.Known, pod.UID)
		}
	})
	return a, err
}

// webhooks finds the webhooks by name. until is just after their configuration's last change, which was the return to Fail.
// It is zero if the API server has not recorded that change.
func (a ReplacePods) webhooks(ctx context.Context, c client.Client) (hooks []admissionv1.ValidatingWebhook, until time.Time, err error) {
	configurations, err := ListConfigurations(ctx, c)
	for _, configuration := range configurations {
		for _, hook := range configuration.Fields.Webhooks {
			if !slices.Contains(a.Hooks, hook.Name) {
				continue
			}
			hooks = append(hooks, hook)
			for _, entry := range configuration.Fields.Metadata.ManagedFields {
				// The extra second covers an API server that takes up the change late.
				if entry.Time != nil && entry.Time.Add(time.Second).After(until) {
					until = entry.Time.Add(time.Second)
				}
			}
		}
	}
	return hooks, until, err
}

// matched lists the running pods that were created under Ignore, and that the webhooks match.
func (a ReplacePods) matched(ctx context.Context, c client.Client) (pods []*corev1.Pod, err error) {
	hooks, until, err := a.webhooks(ctx, c)
	if err != nil {
		return nil, err
	}
	var recent []client.ObjectKey
	err = access.EachPod(ctx, c, func(pod metav1.ObjectMeta) {
		created := pod.CreationTimestamp.Time
		earlier := created.Before(a.Newest) || slices.Contains(a.Known, pod.UID)
		later := !until.IsZero() && created.After(until)
		if !earlier && !later && pod.Namespace != a.Except {
			recent = append(recent, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name})
		}
	})
	if err != nil {
		return nil, err
	}
	for _, key := range recent {
		pod, namespace := &corev1.Pod{}, &corev1.Namespace{}
		err := errors.Join(c.Get(ctx, key, pod), c.Get(ctx, client.ObjectKey{Name: key.Namespace}, namespace))
		if apierrors.IsNotFound(err) || podutil.IsPodTerminal(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading pod %s: %w", key, err)
		}
		// Where a condition cannot be evaluated here, the dry run decides.
		mayMatch := func(hook admissionv1.ValidatingWebhook) bool {
			matches, err := admission.Matches(ctx, hook, admission.PodCreation(pod, namespace))
			return matches || err != nil
		}
		if slices.ContainsFunc(hooks, mayMatch) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// wouldChange sends a copy of a pod through admission again, as a dry run.
func wouldChange(ctx context.Context, c client.Client, pod *corev1.Pod) (bool, error) {
	sent := admission.Resubmission(pod)
	admitted := sent.DeepCopy()
	err := c.Create(ctx, admitted, client.DryRunAll)
	if overQuota(err) {
		// A successor would take over the pod's share of the quota, so only what the webhook adds has to fit.
		freeOfCharge(&sent.Spec)
		admitted = sent.DeepCopy()
		if retried := c.Create(ctx, admitted, client.DryRunAll); retried != nil {
			return false, NeedsPerson(fmt.Sprintf("a full quota hides whether pod %s/%s missed the webhook: %v", pod.Namespace, pod.Name, err))
		}
		err = nil
	}
	switch {
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), "Duplicate value"):
		return false, nil // The webhook added its container a second time, so the pod has it.
	case apierrors.IsInternalError(err):
		return false, NotYet(fmt.Sprintf("admission does not work yet: %v", err))
	case err != nil:
		// The replacement would be refused too, so evicting the pod would take its workload down.
		return false, NeedsPerson(fmt.Sprintf("pod %s/%s got in unchecked, and is refused now: %v", pod.Namespace, pod.Name, err))
	}
	same := equality.Semantic.DeepEqual(admitted.Spec, sent.Spec) && maps.Equal(admitted.Labels, sent.Labels) &&
		len(admitted.Annotations) == len(sent.Annotations)
	return !same, nil
}

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

func freeOfCharge(spec *corev1.PodSpec) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, amounts := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
			for name := range amounts {
				amounts[name] = resource.Quantity{}
			}
		}
	}
}

func (a ReplacePods) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	matched, err := a.matched(ctx, s.Kube)
	if err != nil {
		return nil, err
	}
	var missed []*corev1.Pod
	var refused error
	for _, pod := range matched {
		changes, err := wouldChange(ctx, s.Kube, pod)
		_, needsPerson := errors.AsType[NeedsPerson](err)
		switch {
		case needsPerson:
			refused = errors.Join(refused, err)
		case err != nil:
			return nil, err
		case changes:
			missed = append(missed, pod)
		}
	}
	return onlyIf(len(missed) > 0 || refused != nil, func(save Save) error {
		err := evictAll(missed, func(pod *corev1.Pod) error { return evictOthers(ctx, s.Kube, save, pod) })
		if _, waits := errors.AsType[NotYet](err); waits {
			return err
		}
		return errors.Join(err, refused)
	}), nil
}

func (a ReplacePods) Commands(s *access.Systems) []string {
	list := s.Kubectl("get", "pods", "-A", "--sort-by=.metadata.creationTimestamp")
	return []string{list + "  # and replace those that missed the webhook meanwhile"}
}
