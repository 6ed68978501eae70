package openshift

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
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

// drainAll takes the nodes in turn. A workload's replicas are alike, so it passes over a node whose workloads have all been through a drain.
func (in *installer) drainAll(ctx context.Context) error {
	var list corev1.PodList
	if err := in.kube.List(ctx, &list, client.InNamespace(in.Namespace)); err != nil {
		return fmt.Errorf("list the pods: %w", err)
	}
	replicas, onNode := map[types.UID]int{}, map[string][]corev1.Pod{}
	for _, pod := range list.Items {
		if pod.Name != in.Pod && pod.DeletionTimestamp == nil && pod.Spec.NodeName != "" {
			replicas[workloadOf(pod)]++
			onNode[pod.Spec.NodeName] = append(onNode[pod.Spec.NodeName], pod)
		}
	}
	drained := map[types.UID]bool{}
	for _, node := range slices.Sorted(maps.Keys(onNode)) {
		pods := onNode[node]
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !drained[workloadOf(pod)] }) {
			continue
		}
		for i, pod := range pods {
			drained[workloadOf(pod)] = true
			// A pod with no other replica meets the worst order of events that a real upgrade can have: no node takes its replacement.
			alone, eligible := replicas[workloadOf(pod)] == 1, labels.SelectorFromSet(pod.Spec.NodeSelector)
			closed := func(n *corev1.Node) bool { return n.Name == node || alone && eligible.Matches(labels.Set(n.Labels)) }
			// The node stays closed until its last pod has left.
			if err := in.replace(ctx, &pod, closed, i < len(pods)-1); err != nil {
				return err
			}
		}
	}
	return nil
}

func workloadOf(pod corev1.Pod) types.UID {
	if owner := metav1.GetControllerOf(&pod); owner != nil {
		return owner.UID
	}
	return pod.UID
}

// replace evicts a pod, and registers the webhooks again before it opens the nodes.
func (in *installer) replace(ctx context.Context, pod *corev1.Pod, closed func(*corev1.Node) bool, keepClosed bool) error {
	if err := in.evict(ctx, pod, closed); err != nil {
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

// evict waits for the disruption budget with the nodes open, and then closes the chosen ones.
func (in *installer) evict(ctx context.Context, pod *corev1.Pod, closed func(*corev1.Node) bool) error {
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
		err = in.cordon(ctx, closed)
	}
	if err != nil {
		return err
	}
	return request()
}
