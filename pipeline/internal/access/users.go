package access

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Users has the pods and workloads that ask for an injector, by the domain that they ask in. A pod with the annotation
// vault.hashicorp.com/agent-inject asks for the webhook vault.hashicorp.com.
//
// An injector's rules match every pod, whether or not the pod asks for it, so they cannot show that it is unused. This guess can
// only keep heal from deleting an injector. Which pods a webhook applies to is for the admission package to say.
type Users map[string][]*Ref

func domain(name string) string {
	parts := strings.Split(name, ".")
	return strings.Join(parts[max(len(parts)-2, 0):], ".")
}

// Traceable is false for a name in Kubernetes' own domains, in which nearly every pod has a label.
func Traceable(name string) bool { return domain(name) != "kubernetes.io" && domain(name) != "k8s.io" }

// Add notes each domain that an object asks in.
func (u Users) Add(kind string, object metav1.ObjectMeta) {
	user := &Ref{Kind: kind, Namespace: object.Namespace, Name: object.Name}
	for key, value := range labels.Merge(object.Labels, object.Annotations) {
		prefix, _, qualified := strings.Cut(key, "/")
		if !qualified || value == "false" || !Traceable(prefix) {
			continue
		}
		known := u[domain(prefix)]
		if len(known) == 0 || known[len(known)-1] != user {
			u[domain(prefix)] = append(known, user)
		}
	}
}

// Of lists the users of any of these webhooks.
func (u Users) Of(hooks []string) (users []*Ref) {
	var seen []string
	for _, hook := range hooks {
		if !slices.Contains(seen, domain(hook)) {
			seen = append(seen, domain(hook))
			users = append(users, u[domain(hook)]...)
		}
	}
	return users
}

// EachPod reads only the metadata of the pods, and passes over those that are being deleted.
func EachPod(ctx context.Context, c client.Reader, each func(metav1.ObjectMeta)) error {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	return Each(ctx, c, pods, func(pod *metav1.PartialObjectMetadata) {
		if pod.DeletionTimestamp == nil {
			each(pod.ObjectMeta)
		}
	})
}
