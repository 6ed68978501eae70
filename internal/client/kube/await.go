package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Await calls try now and after each change to the listed objects, until it returns nil.
// If ctx ends first, it returns what try last saw.
func Await(
	ctx context.Context, c client.WithWatch, list client.ObjectList, try func(context.Context) error, scope ...client.ListOption,
) error {
	var last error
	// The outer loop only reopens a watch that the server has dropped.
	err := poll.Until(ctx, func(ctx context.Context) error {
		last = try(ctx)
		if last == nil {
			return nil
		}
		// With no resource version, a watch begins with the present objects, so no change is missed.
		w, err := c.Watch(ctx, list, scope...)
		if err != nil {
			return err
		}
		defer w.Stop()
		for {
			err := try(ctx)
			if err == nil {
				return nil
			} else if !poll.Over(ctx) {
				last = err
			}
			if event, open := <-w.ResultChan(); !open || event.Type == watch.Error {
				return last
			}
			for len(w.ResultChan()) > 0 {
				<-w.ResultChan()
			}
		}
	})
	if err != nil && last != nil {
		return last
	}
	return err
}

// Named narrows a watch to one object.
func Named(key client.ObjectKey) []client.ListOption {
	return []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}}
}

// RolledOut returns nil if a Deployment has all its replicas, new and available, and no others.
func RolledOut(d *appsv1.Deployment) error {
	want, s := *d.Spec.Replicas, d.Status
	if s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == want && s.AvailableReplicas == want && s.Replicas == want {
		return nil
	}
	seen := fmt.Sprintf("deployment %s/%s has %d updated and %d available of %d replicas",
		d.Namespace, d.Name, s.UpdatedReplicas, s.AvailableReplicas, want)
	for _, condition := range s.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return fmt.Errorf("%s: %s", seen, condition.Message)
		}
	}
	return errors.New(seen)
}

// AwaitRollout waits until a Deployment is rolled out.
func AwaitRollout(ctx context.Context, c client.WithWatch, key client.ObjectKey) error {
	return Await(ctx, c, &appsv1.DeploymentList{}, func(ctx context.Context) error {
		var d appsv1.Deployment
		if err := c.Get(ctx, key, &d); err != nil {
			return err
		}
		return RolledOut(&d)
	}, Named(key)...)
}

// NodeReady reports the node's Ready condition.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
