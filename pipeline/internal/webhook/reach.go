package webhook

import (
	"context"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func has[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

// intercepts reports whether one of the webhooks must approve the Deployment's pods.
func (b *backend) intercepts(ctx context.Context, d *appsv1.Deployment) (bool, error) {
	var namespace corev1.Namespace
	err := b.kube.Get(ctx, client.ObjectKey{Name: d.Namespace}, &namespace)
	return slices.ContainsFunc(b.hooks, func(hook admissionv1.ValidatingWebhook) bool {
		return selects(hook.NamespaceSelector, namespace.Labels) && selects(hook.ObjectSelector, d.Spec.Template.Labels) &&
			slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool {
				return has(r.Operations, admissionv1.Create) && has(r.APIGroups, "") && (has(r.Resources, "pods") || slices.Contains(r.Resources, "*/*"))
			})
	}), err
}

func (b *backend) onlyPods() bool {
	for _, hook := range b.hooks {
		if slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool { return !slices.Equal(r.Resources, []string{"pods"}) }) {
			return false
		}
	}
	return true
}

// asks reports whether an object has a label or annotation in the domain of one of the webhooks,
// as vault.hashicorp.com/agent-inject is for vault.hashicorp.com and sidecar.istio.io/inject for namespace.sidecar-injector.istio.io.
func (b *backend) asks(object metav1.ObjectMeta) bool {
	domain := func(name string) string {
		parts := strings.Split(name, ".")
		return strings.Join(parts[max(len(parts)-2, 0):], ".")
	}
	for key, value := range labels.Merge(object.Labels, object.Annotations) {
		prefix, _, qualified := strings.Cut(key, "/")
		if qualified && value != "false" && slices.ContainsFunc(b.hooks, func(h admissionv1.ValidatingWebhook) bool { return domain(h.Name) == domain(prefix) }) {
			return true
		}
	}
	return false
}

// users are the pods that ask for the webhook, and a stand-in pod for each Deployment that would.
func (b *backend) users(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	var deployments appsv1.DeploymentList
	err := errors.Join(b.kube.List(ctx, &pods), b.kube.List(ctx, &deployments))
	for _, d := range deployments.Items {
		template := d.Spec.Template.ObjectMeta
		template.Namespace, template.Name = d.Namespace, d.Name
		pods.Items = append(pods.Items, corev1.Pod{ObjectMeta: template})
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !b.asks(pod.ObjectMeta) }), err
}
