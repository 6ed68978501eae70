package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
)

func init() {
	declare(definition[Key]{
		key: "rolledOut", group: kubernetes,
		doc:     "Waits until a Deployment has all its replicas as ready pods of its present template. Its status alone is not believed.",
		example: "rolledOut: shop/web",
		compile: func(_ *Compiler, _ Step, deployment Key) Action {
			key := deployment.Object()
			return func(ctx context.Context, p *harness.Platform) (string, error) {
				began := time.Now()
				check := withoutOutput(func(ctx context.Context, p *harness.Platform) error {
					err := rolledOut(ctx, p, deployment)
					if err != nil && time.Since(began) > longestSilence {
						return withUnreadyPod(ctx, p, deployment, err)
					}
					return err
				})
				// Its status follows its pods, so they need no watch of their own.
				return check.untilItPasses([]Objects{{Kind: "Deployment", Namespace: key.Namespace, Name: key.Name}})(ctx, p)
			}
		},
	})
}

// withUnreadyPod adds why a pod is not ready, if that can be read. It costs requests that a rollout which goes well can do without.
func withUnreadyPod(ctx context.Context, p *harness.Platform, name Key, failure error) error {
	pods, _ := podsOf(ctx, p, name)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !isReady(&pod) })
	if i < 0 {
		return failure
	}
	var events corev1.EventList
	_ = p.Kube.List(ctx, &events, client.InNamespace(pods[i].Namespace), client.MatchingFields{"involvedObject.name": pods[i].Name})
	why, _ := kube.WhyNotReady(&pods[i], kube.LatestWarnings(events.Items)[pods[i].UID])
	return fmt.Errorf("%w: pod %s %s", failure, pods[i].Name, why)
}

func rolledOut(ctx context.Context, p *harness.Platform, name Key) error {
	var deployment appsv1.Deployment
	if err := p.Kube.Get(ctx, name.Object(), &deployment); err != nil {
		return err
	}
	if err := kube.RolledOut(&deployment); err != nil {
		return err
	}
	current, err := currentSets(ctx, p, &deployment)
	if err != nil {
		return err
	}
	pods, err := podsOf(ctx, p, name)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !current[metav1.GetControllerOf(&pod).UID] {
			return fmt.Errorf("pod %s/%s is not of its Deployment's present template", pod.Namespace, pod.Name)
		}
		if !isReady(&pod) {
			return fmt.Errorf("pod %s/%s is not ready", pod.Namespace, pod.Name)
		}
	}
	if want := int(*deployment.Spec.Replicas); len(pods) < want {
		return fmt.Errorf("deployment %s has %d of %d pods, whatever its status says", name, len(pods), want)
	}
	return nil
}

// currentSets are the ReplicaSets that have a Deployment's template.
func currentSets(ctx context.Context, p *harness.Platform, deployment *appsv1.Deployment) (map[types.UID]bool, error) {
	var sets appsv1.ReplicaSetList
	if err := p.Kube.List(ctx, &sets, client.InNamespace(deployment.Namespace)); err != nil {
		return nil, fmt.Errorf("list the ReplicaSets of %s/%s: %w", deployment.Namespace, deployment.Name, err)
	}
	delete(deployment.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	current := map[types.UID]bool{}
	for _, set := range sets.Items {
		delete(set.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		current[set.UID] = equality.Semantic.DeepEqual(set.Spec.Template, deployment.Spec.Template)
	}
	return current, nil
}
