// Package admission tells whether the API server would send a request to a webhook. It uses the API server's own matchers.
package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiserver "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Request is a write that the API server may send to a webhook.
type Request struct {
	Operation admissionv1.OperationType
	Resource  schema.GroupVersionResource
	Kind      string
	Object    client.Object
	// Namespace is the object's namespace. It is nil for an object that has none.
	Namespace *corev1.Namespace
	// User is who sends the request. It may be nil.
	User user.Info
}

// PodCreation is the request with which the ReplicaSet controller creates a pod.
func PodCreation(pod *corev1.Pod, namespace *corev1.Namespace) Request {
	return Request{
		Operation: admissionv1.Create, Resource: corev1.SchemeGroupVersion.WithResource("pods"), Kind: "Pod",
		Object: pod, Namespace: namespace, User: serviceaccount.UserInfo(metav1.NamespaceSystem, "replicaset-controller", ""),
	}
}

// compiler is made on first use, because few webhooks have matchConditions.
var compiler = sync.OnceValue(func() cel.ConditionCompiler {
	return cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
})

// Matches applies a webhook's rules, selectors and matchConditions to a request.
// A condition that asks the authorizer cannot be evaluated outside the API server, and is an error.
func Matches(ctx context.Context, hook admissionv1.ValidatingWebhook, request Request) (bool, error) {
	// The API server stores an absent selector as an empty one, which selects everything.
	hook.NamespaceSelector = cmp.Or(hook.NamespaceSelector, &metav1.LabelSelector{})
	hook.ObjectSelector = cmp.Or(hook.ObjectSelector, &metav1.LabelSelector{})
	hook.FailurePolicy = new(admissionv1.Fail) // Under Ignore, the matcher would hide a condition's error.
	accessor := webhook.NewValidatingWebhookAccessor(hook.Name, hook.Name, &hook)
	attributes := request.attributes()

	ruled := slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return (&rules.Matcher{Rule: rule, Attr: attributes}).Matches()
	})
	if !ruled {
		return false, nil
	}
	namespaces, err := accessor.GetParsedNamespaceSelector()
	if err != nil {
		return false, fmt.Errorf("reading the namespaceSelector of webhook %s: %w", hook.Name, err)
	}
	if request.Namespace != nil && !namespaces.Matches(labels.Set(request.Namespace.Labels)) {
		return false, nil
	}
	selected, invalid := (&object.Matcher{}).MatchObjectSelector(accessor, attributes)
	if invalid != nil {
		return false, fmt.Errorf("reading the objectSelector of webhook %s: %w", hook.Name, invalid)
	}
	if !selected || len(hook.MatchConditions) == 0 {
		return selected, nil
	}
	result := accessor.GetCompiledMatcher(compiler()).Match(ctx, &apiserver.VersionedAttributes{
		Attributes:         attributes,
		VersionedKind:      attributes.GetKind(),
		VersionedObject:    apiserver.NewLazyObject(attributes.GetObject()),
		VersionedOldObject: apiserver.NewLazyObject(attributes.GetOldObject()),
	}, nil, nil)
	if result.Error != nil {
		return false, fmt.Errorf("evaluating the matchConditions of webhook %s: %w", hook.Name, result.Error)
	}
	return result.Matches, nil
}

// Resubmission is a stored pod as it can be created again.
func Resubmission(pod *corev1.Pod) *corev1.Pod {
	again := &corev1.Pod{Spec: *pod.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: "relapse-", Labels: pod.Labels, Annotations: pod.Annotations,
		OwnerReferences: pod.OwnerReferences,
	}}
	spec := &again.Spec
	spec.NodeName, spec.EphemeralContainers = "", nil
	// The API server has merged these keys into their selectors, and would refuse a key that it had merged twice:
	// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/registry/core/pod/strategy.go
	for i := range spec.TopologySpreadConstraints {
		spec.TopologySpreadConstraints[i].MatchLabelKeys = nil
	}
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		dropLabelKeys(*spec.Affinity.PodAffinity)
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		dropLabelKeys(corev1.PodAffinity(*spec.Affinity.PodAntiAffinity))
	}
	return again
}

func dropLabelKeys(affinity corev1.PodAffinity) {
	drop := func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil }
	for i := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		drop(&affinity.RequiredDuringSchedulingIgnoredDuringExecution[i])
	}
	for i := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		drop(&affinity.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm)
	}
}

func (r Request) attributes() apiserver.Attributes {
	var old client.Object
	if r.Operation == admissionv1.Update {
		old = r.Object
	}
	sender := r.User
	if sender == nil {
		sender = &user.DefaultInfo{}
	}
	return apiserver.NewAttributesRecord(r.Object, old, r.Resource.GroupVersion().WithKind(r.Kind), r.Object.GetNamespace(),
		r.Object.GetName(), r.Resource, "", apiserver.Operation(r.Operation), nil, false, sender)
}
