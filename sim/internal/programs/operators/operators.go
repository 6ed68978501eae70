// Package operators has small programs that stand for the add-ons which teams install: two operators, what installs one of
// them, and an agent for every node.
package operators

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Images are the package's programs.
var Images = []program.Image{
	{Name: "secret-mirror", Tags: []string{"v1"}, Main: mirrorSecrets},
	{Name: "olm", Tags: []string{"v1"}, Main: runOLM},
	{Name: "lb-operator", Tags: []string{"v1"}, Main: runBalancers},
	{Name: "node-agent", Tags: []string{"v1", "v2"}, Main: collectPods},
}

// pass reconciles all of an operator's objects once.
type pass = func(context.Context, client.Client) error

// keepReconciling makes a pass whenever an object of a watched kind changes, until ctx ends.
func keepReconciling(ctx context.Context, p *program.Process, name string, once pass, watched ...client.Object) error {
	m, live, err := p.Manager(manager.Options{})
	if err != nil {
		return err
	}
	err = program.PerCluster(m, name, watched...).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, once(ctx, live)
		}))
	if err != nil {
		return fmt.Errorf("make the controller: %w", err)
	}
	return m.Start(ctx)
}

// forEach is a pass over a custom resource in every namespace.
func forEach(kind schema.GroupVersionKind, each func(context.Context, client.Client, *unstructured.Unstructured) error) pass {
	return func(ctx context.Context, c client.Client) error {
		list := api.ListOf(kind)
		if err := c.List(ctx, list); err != nil {
			return fmt.Errorf("list each %s: %w", kind.Kind, err)
		}
		var errs []error
		for _, item := range list.Items {
			if err := each(ctx, c, &item); err != nil {
				errs = append(errs, fmt.Errorf("reconcile %s %s: %w", kind.Kind, client.ObjectKeyFromObject(&item), err))
			}
		}
		return errors.Join(errs...)
	}
}
