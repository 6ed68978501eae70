package churn

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ExpireEvents deletes every Event, as the API server does after an hour.
func ExpireEvents(ctx context.Context, c client.Client) error {
	var namespaces corev1.NamespaceList
	if err := c.List(ctx, &namespaces); err != nil {
		return fmt.Errorf("list the namespaces: %w", err)
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, namespace := range namespaces.Items {
		group.Go(func() error { return c.DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(namespace.Name)) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("delete the events: %w", err)
	}
	return nil
}
