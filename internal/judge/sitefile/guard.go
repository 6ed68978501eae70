package sitefile

import (
	"context"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Guard is an object of the site that can make the API server refuse a request.
type Guard struct {
	object string
	// namespace is empty if it guards them all.
	namespace string
	// words are in each of its refusals. The API server says in no other way who has refused.
	words string
}

// Guards are a site's.
type Guards []Guard

// Behind names the guard that has refused a request in a namespace with this message. It is empty if that was none of them.
func (all Guards) Behind(namespace, message string) string {
	for _, g := range all {
		if (g.namespace == "" || g.namespace == namespace) && strings.Contains(message, g.words) {
			return g.object
		}
	}
	return ""
}

func (all Guards) behindError(err error) string {
	blocked, _ := errors.AsType[blockedError](err)
	for _, o := range blocked.obstacles {
		if guard := all.Behind(o.namespace, o.why); guard != "" {
			return guard
		}
	}
	for _, g := range all {
		if strings.Contains(err.Error(), g.words) && strings.Contains(err.Error(), g.namespace) {
			return g.object
		}
	}
	return ""
}

func listGuards(ctx context.Context, kube client.Client) (all Guards, _ error) {
	var (
		validating admissionv1.ValidatingWebhookConfigurationList
		mutating   admissionv1.MutatingWebhookConfigurationList
		policies   admissionv1.ValidatingAdmissionPolicyList
		quotas     corev1.ResourceQuotaList
		ranges     corev1.LimitRangeList
		namespaces corev1.NamespaceList
		budgets    policyv1.PodDisruptionBudgetList
	)
	for _, list := range []client.ObjectList{&validating, &mutating, &policies, &quotas, &ranges, &namespaces, &budgets} {
		if err := kube.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("list what may refuse a request: %w", err)
		}
	}
	add := func(kind string, obj client.Object, words ...string) {
		name := strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
		for _, each := range words {
			all = append(all, Guard{"the " + kind + " " + name, obj.GetNamespace(), each})
		}
	}
	for _, c := range validating.Items {
		for _, hook := range c.Webhooks {
			add("ValidatingWebhookConfiguration", &c, fmt.Sprintf("webhook %q", hook.Name))
		}
	}
	for _, c := range mutating.Items {
		for _, hook := range c.Webhooks {
			add("MutatingWebhookConfiguration", &c, fmt.Sprintf("webhook %q", hook.Name))
		}
	}
	for _, policy := range policies.Items {
		add("ValidatingAdmissionPolicy", &policy, "ValidatingAdmissionPolicy '"+policy.Name+"'")
	}
	for _, quota := range quotas.Items {
		add("ResourceQuota", &quota, "quota: "+quota.Name+",", "quota: "+quota.Name+":")
	}
	for _, limits := range ranges.Items {
		add("LimitRange", &limits, " usage per ", " ratio per ")
	}
	for _, budget := range budgets.Items {
		add("PodDisruptionBudget", &budget, "disruption budget "+budget.Name+" ")
	}
	for _, namespace := range namespaces.Items {
		if level := namespace.Labels["pod-security.kubernetes.io/enforce"]; level != "" {
			object := "the Pod Security level of namespace " + namespace.Name
			all = append(all, Guard{object, namespace.Name, `violates PodSecurity "` + level})
		}
	}
	return all, nil
}
