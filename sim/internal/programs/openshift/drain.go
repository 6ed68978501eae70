package openshift

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func (in *installer) uncordonAll(ctx context.Context) error {
	return in.cordon(ctx, func(*corev1.Node) bool { return false })
}

// cordon closes the chosen nodes to new pods, and opens the others.
func (in *installer) cordon(ctx context.Context, chosen func(*corev1.Node) bool) error {
	var nodes corev1.NodeList
	err := in.kube.List(ctx, &nodes)
	for _, node := range nodes.Items {
		if want := chosen(&node); node.Spec.Unschedulable != want {
			patch := client.MergeFrom(node.DeepCopy())
			node.Spec.Unschedulable = want
			err = errors.Join(err, in.kube.Patch(ctx, &node, patch))
		}
	}
	return err
}

// drainAll takes the nodes in turn. A replacement that lands on a later node is evicted again, as in a real upgrade.
func (in *installer) drainAll(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := in.kube.List(ctx, &nodes); err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	for _, node := range nodes.Items {
		pods, err := in.podsOn(ctx, node.Name)
		if err != nil {
			return err
		}
		for i, pod := range pods {
			// The node stays closed until its last pod has left.
			if err := in.replace(ctx, &pod, i < len(pods)-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// podsOn lists the namespace's pods on a node, except the installer's own.
func (in *installer) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := in.kube.List(ctx, &list, client.InNamespace(in.Namespace), client.MatchingFields{"spec.nodeName": node})
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.Name == in.Pod || p.DeletionTimestamp != nil }), err
}

// replace evicts a pod and registers the webhooks again while no node takes its replacement:
// the worst order of events that a real upgrade can have.
func (in *installer) replace(ctx context.Context, pod *corev1.Pod, keepClosed bool) error {
	if err := in.evict(ctx, pod); err != nil {
		return err
	}
	err := in.awaitEndpoints(ctx, func(ready []discoveryv1.Endpoint) bool {
		return !slices.ContainsFunc(ready, func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.UID == pod.UID })
	})
	if err != nil {
		return err
	}
	for _, webhook := range in.ofKind(webhookKind) {
		if err := in.register(ctx, webhook); err != nil {
			return err
		}
	}
	if err := in.cordon(ctx, func(node *corev1.Node) bool { return keepClosed && node.Name == pod.Spec.NodeName }); err != nil {
		return err
	}
	return in.settle(ctx)
}

// evict waits for the disruption budget with the nodes open, and then closes all that could take the replacement.
func (in *installer) evict(ctx context.Context, pod *corev1.Pod) error {
	request := func(dryRun ...string) error {
		// An eviction that is cut short can use up the budget and leave the pod, which blocks the next for two minutes.
		ctx := context.WithoutCancel(ctx)
		eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
		return client.IgnoreNotFound(in.kube.SubResource("eviction").Create(ctx, pod, eviction))
	}
	reported := false
	err := poll.Until(ctx, func(ctx context.Context) error {
		err := request(metav1.DryRunAll)
		if apierrors.IsTooManyRequests(err) && !reported {
			in.progress.Step = fmt.Sprintf("evicting %s: %v", pod.Name, err)
			reported = in.report(ctx) == nil
		}
		return err
	})
	if err == nil {
		eligible := labels.SelectorFromSet(pod.Spec.NodeSelector)
		err = in.cordon(ctx, func(node *corev1.Node) bool { return eligible.Matches(labels.Set(node.Labels)) })
	}
	if err != nil {
		return err
	}
	return request()
}
