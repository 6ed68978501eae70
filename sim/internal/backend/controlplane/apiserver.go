package controlplane

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// APIServer runs kube-apiserver with these flags.
func APIServer(args []string) error {
	self.ExitWithParent()
	// Start-up is short of time, and the rest of a run of memory.
	debug.SetGCPercent(150)
	ctx, o, flags := context.Background(), options.NewServerRunOptions(), pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range o.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := cmp.Or(flags.Parse(args), o.GenericServerRunOptions.ComponentGlobalsRegistry.Set()); err != nil {
		return err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	complete, err := o.Complete(ctx)
	if err != nil {
		return err
	}
	complete.InformerName, err = cache.NewInformerName("kube-apiserver")
	if err := errors.Join(append(complete.Validate(), err)...); err != nil {
		return err
	}
	config, err := app.NewConfig(complete)
	if err != nil {
		return err
	}
	generic := config.KubeAPIs.ControlPlane.Generic
	generic.DisabledPostStartHooks.Insert(rbacrest.PostStartHookName, schedulingrest.PostStartHookName)
	generic.SkipOpenAPIInstallation = true
	generic.AddPostStartHookOrDie("relapse/bootstrap", bootstrap)
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	serveOpenAPILater(chain.GenericAPIServer.NextDelegate().(*server.GenericAPIServer), generic)
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

// bootstrap creates upstream's default roles and priority classes. It replaces two hooks that first sleep for
// a second. The controllers' own roles are left out, since controller-manager runs under one identity here.
func bootstrap(ctx server.PostStartHookContext) error {
	client, err := kubernetes.NewForConfig(ctx.LoopbackClientConfig)
	if err != nil {
		return err
	}
	defer debug.SetGCPercent(self.ThriftyGC)
	var group errgroup.Group
	group.SetLimit(16)
	for _, role := range bootstrappolicy.ClusterRoles() {
		create(ctx, &group, client.RbacV1().ClusterRoles().Create, &role)
	}
	for _, binding := range bootstrappolicy.ClusterRoleBindings() {
		create(ctx, &group, client.RbacV1().ClusterRoleBindings().Create, &binding)
	}
	for _, class := range schedulingv1.SystemPriorityClasses() {
		create(ctx, &group, client.SchedulingV1().PriorityClasses().Create, class)
	}
	return group.Wait()
}

// create retries, since etcd may be between leaders.
func create[T any](ctx context.Context, group *errgroup.Group, call func(context.Context, T, metav1.CreateOptions) (T, error), obj T) {
	group.Go(func() error {
		return poll.Within(ctx, time.Minute, func(ctx context.Context) error {
			_, err := call(ctx, obj, metav1.CreateOptions{})
			return ctrlclient.IgnoreAlreadyExists(err)
		})
	})
}
