// Package operators has small programs that stand for the add-ons which teams install: two operators, what installs one of
// them, and an agent for every node.
package operators

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Images are the package's programs.
var Images = []program.Image{
	{Name: "secret-mirror", Tags: []string{"v1"}, Main: mirrorSecrets},
	{Name: "olm", Tags: []string{"v1"}, Main: installOperators},
	{Name: "lb-operator", Tags: []string{"v1"}, Main: manageBalancers},
	{Name: "node-agent", Tags: []string{"v1", "v2"}, Main: collectPods},
}

// resync is the pause between two passes of an operator.
const resync = 250 * time.Millisecond

// keepReconciling repeats a pass until ctx ends. It logs a failure once, however often it recurs.
func keepReconciling(ctx context.Context, p *program.Process, pass func(context.Context, client.Client) error) error {
	c, err := client.New(p.Kube, client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	var logged string
	for {
		err := pass(ctx, c)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			p.Log().Error("Reconciler error", "error", err)
		}
		if !poll.Pause(ctx, resync) {
			return nil
		}
	}
}

// listAll lists a custom resource in every namespace.
func listAll(ctx context.Context, c client.Client, kind schema.GroupVersionKind) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("list each %s: %w", kind.Kind, err)
	}
	return list.Items, nil
}
