// Package operators has small programs that stand for the add-ons which teams install: two operators, what installs one of
// them, and an agent for every node.
package operators

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Images are the package's programs.
var Images = []program.Image{
	{Name: "secret-mirror", Tags: []string{"v1"}, Main: mirrorSecrets},
	{Name: "olm", Tags: []string{"v1"}, Main: operator(reconcileSubscriptions)},
	{Name: "lb-operator", Tags: []string{"v1"}, Main: operator(reconcileBalancers)},
	{Name: "node-agent", Tags: []string{"v1", "v2"}, Main: collectPods},
}

// resync is the pause between two passes of an operator.
const resync = 250 * time.Millisecond

// pass reconciles all of an operator's objects once.
type pass = func(context.Context, client.Client) error

func operator(reconcile pass) program.Main {
	return func(ctx context.Context, p *program.Process) error { return keepReconciling(ctx, p, reconcile) }
}

// keepReconciling repeats a pass until ctx ends. It logs a failure once, however often it recurs.
func keepReconciling(ctx context.Context, p *program.Process, reconcile pass) error {
	c, err := client.New(p.Kube, client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	var logged string
	for {
		err := reconcile(ctx, c)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			p.Log().Error("Reconciler error", "error", err)
		}
		if !poll.Pause(ctx, resync) {
			return nil
		}
	}
}

// forEach is a pass over a custom resource in every namespace.
func forEach(kind schema.GroupVersionKind, reconcile func(context.Context, client.Client, *unstructured.Unstructured) error) pass {
	return func(ctx context.Context, c client.Client) error {
		list := api.ListOf(kind)
		if err := c.List(ctx, list); err != nil {
			return fmt.Errorf("list each %s: %w", kind.Kind, err)
		}
		var errs []error
		for _, item := range list.Items {
			if err := reconcile(ctx, c, &item); err != nil {
				errs = append(errs, fmt.Errorf("reconcile %s %s: %w", kind.Kind, client.ObjectKeyFromObject(&item), err))
			}
		}
		return errors.Join(errs...)
	}
}
