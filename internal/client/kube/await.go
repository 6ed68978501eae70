package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Await calls try now and after each change to the listed objects, until it returns nil.
// If ctx ends first, it returns what try last saw. AwaitObject and AwaitList need fewer requests.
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
				poll.Saw(ctx, last)
			}
			if event, open := <-w.ResultChan(); !open || event.Type == watch.Error {
				return last
			}
		}
	})
	if err != nil && last != nil {
		return last
	}
	return err
}

// AwaitObject keeps an object current from a watch, until check returns nil. Only the object's name has to be set beforehand.
// check is given a NotFound error while there is no such object. If ctx ends first, AwaitObject returns what check last said.
func AwaitObject(ctx context.Context, c client.WithWatch, obj client.Object, check func(missing error) error) error {
	key := client.ObjectKeyFromObject(obj)
	list, err := listOf(c, obj)
	if err != nil {
		return err
	}
	var last error
	passes := func(missing error) bool {
		last = check(missing)
		poll.Saw(ctx, last)
		return last == nil
	}
	// The server cannot watch from the version of an object that has not changed for long.
	tooOld := false
	// The loop only reopens a watch that the server has dropped.
	err = poll.Until(ctx, func(ctx context.Context) error {
		missing := c.Get(ctx, key, obj)
		if client.IgnoreNotFound(missing) != nil {
			return missing
		}
		if passes(missing) {
			return nil
		}
		version := obj.GetResourceVersion()
		if missing != nil || tooOld {
			version = ""
		}
		w, err := c.Watch(ctx, list, append(Named(key), after(version))...)
		if err != nil {
			return err
		}
		defer w.Stop()
		// A watch with no version does not tell of a deletion that came just before it.
		if tooOld && missing == nil && apierrors.IsNotFound(c.Get(ctx, key, obj)) {
			return last
		}
		for event := range w.ResultChan() {
			if event.Type == watch.Error {
				tooOld = true
				break
			}
			reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(event.Object).Elem())
			missing = nil
			if event.Type == watch.Deleted {
				kind := list.GetObjectKind().GroupVersionKind()
				resource, _ := meta.UnsafeGuessKindToResource(kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List")))
				missing = apierrors.NewNotFound(resource.GroupResource(), key.Name)
			}
			if passes(missing) {
				return nil
			}
		}
		return last
	})
	if err != nil && last != nil {
		return last
	}
	return err
}

// AwaitList keeps a list current from a watch, until check returns nil. If ctx ends first, it returns what check last said.
func AwaitList(ctx context.Context, c client.WithWatch, list client.ObjectList, check func() error, scope ...client.ListOption) error {
	var last error
	// The loop only reopens a watch that the server has dropped.
	err := poll.Until(ctx, func(ctx context.Context) error {
		if err := c.List(ctx, list, scope...); err != nil {
			return err
		}
		last = check()
		poll.Saw(ctx, last)
		if last == nil {
			return nil
		}
		w, err := c.Watch(ctx, list, append(slices.Clone(scope), after(list.GetResourceVersion()))...)
		if err != nil {
			return err
		}
		defer w.Stop()
		for event := range w.ResultChan() {
			if event.Type == watch.Error {
				break
			}
			if err := update(list, event); err != nil {
				return err
			}
			last = check()
			poll.Saw(ctx, last)
			if last == nil {
				break
			}
		}
		return last
	})
	if err != nil && last != nil {
		return last
	}
	return err
}

func update(list client.ObjectList, event watch.Event) error {
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	key := client.ObjectKeyFromObject(event.Object.(client.Object))
	items = slices.DeleteFunc(items, func(item runtime.Object) bool { return client.ObjectKeyFromObject(item.(client.Object)) == key })
	if event.Type != watch.Deleted {
		items = append(items, event.Object)
	}
	return meta.SetList(list, items)
}

// listOf is an empty list of an object's kind.
func listOf(c client.Client, obj client.Object) (client.ObjectList, error) {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, err
	}
	kind.Kind += "List"
	var list runtime.Object = &unstructured.UnstructuredList{}
	if _, untyped := obj.(*unstructured.Unstructured); !untyped {
		list, err = c.Scheme().New(kind)
		if err != nil {
			return nil, err
		}
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list.(client.ObjectList), nil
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
	seen := fmt.Sprintf("deployment %s/%s ", d.Namespace, d.Name)
	// Only the number that is wrong is given. The others can look healthy, since old pods count as available.
	switch old := s.Replicas - s.UpdatedReplicas; {
	case s.ObservedGeneration < d.Generation:
		seen += "has a change that its controller has not yet seen"
	case s.UpdatedReplicas < want:
		seen += fmt.Sprintf("has only %d of %d pods of its present template", s.UpdatedReplicas, want)
	case old > 0:
		seen += fmt.Sprintf("still has %s of an earlier template, which its new pods have not replaced", text.Count(int(old), "pod"))
	case s.Replicas > want:
		seen += fmt.Sprintf("still has %s, and wants only %d", text.Count(int(s.Replicas), "pod"), want)
	case s.AvailableReplicas < want:
		seen += fmt.Sprintf("has only %d of %d pods available", s.AvailableReplicas, want)
	default:
		seen += fmt.Sprintf("has a status that cannot be true: %d of %d pods are available", s.AvailableReplicas, s.Replicas)
	}
	if d.Spec.Paused {
		seen += ", and is paused"
	}
	for _, condition := range s.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return fmt.Errorf("%s: %s", seen, condition.Message)
		}
	}
	return errors.New(seen)
}

// AwaitRollout waits until a Deployment is rolled out.
func AwaitRollout(ctx context.Context, c client.WithWatch, key client.ObjectKey) error {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return AwaitObject(ctx, c, d, func(missing error) error {
		if missing != nil {
			return missing
		}
		return RolledOut(d)
	})
}

// NodeReady reports the node's Ready condition.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
