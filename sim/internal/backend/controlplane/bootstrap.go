package controlplane

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// bootstrap creates upstream's default roles and priority classes, several at a time.
// On a new cluster it replaces two hooks that first sleep for a second, and then create them one by one.
func bootstrap(ctx server.PostStartHookContext) error {
	client, err := kubernetes.NewForConfig(ctx.LoopbackClientConfig)
	if err != nil {
		return err
	}
	defer debug.SetGCPercent(self.ThriftyGC)
	if _, err := client.RbacV1().ClusterRoles().Get(ctx, "cluster-admin", metav1.GetOptions{}); err == nil {
		// After a restart, upstream's hooks repair what has been edited, and write nothing otherwise.
		_, reconcileRoles, err := rbacrest.RESTStorageProvider{}.PostStartHook()
		if err != nil {
			return fmt.Errorf("load the default roles: %w", err)
		}
		var hooks errgroup.Group
		hooks.Go(func() error { return reconcileRoles(ctx) })
		hooks.Go(func() error { return schedulingrest.AddSystemPriorityClasses()(ctx) })
		return hooks.Wait()
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range []string{metav1.NamespaceSystem, metav1.NamespacePublic} {
		ensure(ctx, &group, client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, role := range slices.Concat(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles()) {
		ensure(ctx, &group, client.RbacV1().ClusterRoles(), &role)
	}
	for _, binding := range slices.Concat(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings()) {
		ensure(ctx, &group, client.RbacV1().ClusterRoleBindings(), &binding)
	}
	for _, class := range schedulingv1.SystemPriorityClasses() {
		ensure(ctx, &group, client.SchedulingV1().PriorityClasses(), class)
	}
	for namespace, roles := range bootstrappolicy.NamespaceRoles() {
		for _, role := range roles {
			ensure(ctx, &group, client.RbacV1().Roles(namespace), &role)
		}
	}
	for namespace, bindings := range bootstrappolicy.NamespaceRoleBindings() {
		for _, binding := range bindings {
			ensure(ctx, &group, client.RbacV1().RoleBindings(namespace), &binding)
		}
	}
	// Controller-manager would make its accounts itself, but one by one and with three requests for each.
	for _, binding := range bootstrappolicy.ControllerRoleBindings() {
		for _, subject := range binding.Subjects {
			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: subject.Name}}
			if subject.Kind == rbacv1.ServiceAccountKind {
				ensure(ctx, &group, client.CoreV1().ServiceAccounts(subject.Namespace), account)
			}
		}
	}
	return group.Wait()
}

type resource[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

// ensure creates an object if it is missing. It retries, since etcd may be between leaders.
func ensure[T metav1.Object](ctx context.Context, group *errgroup.Group, api resource[T], obj T) {
	group.Go(func() error {
		return poll.Within(ctx, time.Minute, func(ctx context.Context) error {
			_, err := api.Create(ctx, obj, metav1.CreateOptions{})
			return ctrlclient.IgnoreAlreadyExists(err)
		})
	})
}
