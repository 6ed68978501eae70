package embedded

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// BootstrapServing gives a kubelet its node's own identity for the request, since approvers look at who asked.
func (c *Cluster) BootstrapServing(ctx context.Context, name string) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	subject := n.Subject()
	pair := c.CA.Issue(pki.Subject{Name: subject.CommonName, Groups: subject.Organization})
	own := rest.AnonymousClientConfig(c.admin)
	own.CertData, own.KeyData = pair.Cert, pair.Key
	client, err := kubernetes.NewForConfig(own)
	if err != nil {
		return fmt.Errorf("make the client of node %s: %w", name, err)
	}
	if err := allowRequests(ctx, n.Client, subject.Organization[0]); err != nil {
		return fmt.Errorf("let the nodes request certificates: %w", err)
	}
	// A request that came before the API server had seen the binding would be repeated only after a back-off.
	if err := poll.Until(ctx, func(ctx context.Context) error { return mayRequest(ctx, client) }); err != nil {
		return fmt.Errorf("wait for the node's permission: %w", err)
	}
	return n.BootstrapServing(client)
}

// allowRequests grants what the Node authorizer would, which is not modelled.
func allowRequests(ctx context.Context, platform kubernetes.Interface, group string) error {
	const role = "system:node-bootstrapper"
	_, err := platform.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
	}, metav1.CreateOptions{})
	return ctrlclient.IgnoreAlreadyExists(err)
}

func mayRequest(ctx context.Context, client kubernetes.Interface) error {
	asked := &authorizationv1.ResourceAttributes{Verb: "create", Group: certificatesv1.GroupName, Resource: "certificatesigningrequests"}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("ask what the node may do: %w", err)
	}
	if !review.Status.Allowed {
		return fmt.Errorf("the node may not create %s", asked.Resource)
	}
	return nil
}
