package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
)

// isReady is false from the moment that a pod is deleted, although it may go on serving.
func isReady(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) }

// workloadOf is the name of the Deployment, or of the other controller, that a pod belongs to. It is empty for a bare pod.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return ""
	}
	return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

// podsOf lists a workload's pods, without those that have ended or are being deleted.
func podsOf(ctx context.Context, p *harness.Platform, workload Key) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := p.Kube.List(ctx, &list, client.InNamespace(workload.Object().Namespace)); err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", workload, err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return podutil.IsPodTerminal(&pod) || pod.DeletionTimestamp != nil || workloadOf(&pod) != workload.Object().Name
	}), nil
}

// eachPod acts on every pod of a workload in turn, and joins the outputs. A workload with no pod is an error.
func eachPod(workload Key, act func(context.Context, *harness.Platform, *corev1.Pod) (string, error)) Action {
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		pods, err := podsOf(ctx, p, workload)
		if err != nil {
			return "", err
		}
		if len(pods) == 0 {
			return "", fmt.Errorf("%s has no pod", workload)
		}
		var outputs []string
		for i := range pods {
			output, err := act(ctx, p, &pods[i])
			if err != nil {
				return output, err
			}
			outputs = append(outputs, output)
		}
		return strings.Join(outputs, "\n"), nil
	}
}
