package access

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// User is a pod, or the template of one, that asks for a webhook.
type User struct {
	Ref
	Created time.Time
	// Controlled is true if something would create it again, and no work would be lost.
	Controlled bool
}

// Users has them by the domain that they ask in: a pod labelled or annotated vault.hashicorp.com/agent-inject asks
// for the webhook vault.hashicorp.com, and one with sidecar.istio.io/inject for namespace.sidecar-injector.istio.io.
type Users map[string][]*User

func domain(name string) string {
	parts := strings.Split(name, ".")
	return strings.Join(parts[max(len(parts)-2, 0):], ".")
}

// Traceable is false for a name in Kubernetes' own domains, in which nearly every pod has a label.
func Traceable(name string) bool { return domain(name) != "kubernetes.io" && domain(name) != "k8s.io" }

// Add notes each domain that an object asks in.
func (u Users) Add(kind string, object metav1.ObjectMeta) {
	owner := metav1.GetControllerOfNoCopy(&object)
	user := &User{Ref{"v1", kind, object.Namespace, object.Name, object.UID}, object.CreationTimestamp.Time, owner != nil && owner.Kind != "Job"}
	for key, value := range labels.Merge(object.Labels, object.Annotations) {
		if prefix, _, qualified := strings.Cut(key, "/"); qualified && value != "false" && Traceable(prefix) {
			if known := u[domain(prefix)]; len(known) == 0 || known[len(known)-1] != user {
				u[domain(prefix)] = append(known, user)
			}
		}
	}
}

// Of lists the users of any of these webhooks.
func (u Users) Of(hooks []string) (users []*User) {
	var seen []string
	for _, hook := range hooks {
		if !slices.Contains(seen, domain(hook)) {
			seen, users = append(seen, domain(hook)), append(users, u[domain(hook)]...)
		}
	}
	return users
}

// ListUsers reads only the pods' metadata.
func ListUsers(ctx context.Context, c client.Reader) (Users, error) {
	users, pods := Users{}, &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	return users, Pages(ctx, c, pods, func(page *metav1.PartialObjectMetadataList) {
		for _, pod := range page.Items {
			if pod.DeletionTimestamp == nil {
				users.Add("Pod", pod.ObjectMeta)
			}
		}
	})
}
