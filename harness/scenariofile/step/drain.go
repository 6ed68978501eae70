package step

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Drain evicts a worker's pods.
type Drain struct {
	// Worker is its number, from 0.
	Worker int `json:"worker,omitempty"`
}

func init() {
	declare(definition[Drain]{
		key: "drain", group: kubernetes,
		doc: "Asks once to evict each pod of a worker that is cordoned, except those of DaemonSets, and fails with the first refusal. " +
			"While the worker is not cordoned it does nothing, so under background it acts as an upgrade does.",
		example: "drain: {worker: 0}",
		compile: func(c *Compiler, s Step, d Drain) Action {
			c.requireWorker(s.Place, d.Worker)
			return withoutOutput(d.evictPods)
		},
	})
}

func (c *Compiler) requireWorker(at strictyaml.Place, worker int) {
	c.Require(at, worker >= 0 && worker < c.Needs.Workers, "there is no such worker")
}

func (d Drain) evictPods(ctx context.Context, p *harness.Platform) error {
	var node corev1.Node
	if err := p.Kube.Get(ctx, client.ObjectKey{Name: p.Workers[d.Worker]}, &node); err != nil {
		return fmt.Errorf("read the node to drain: %w", err)
	}
	if !node.Spec.Unschedulable {
		return nil
	}
	var pods corev1.PodList
	if err := p.Kube.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return fmt.Errorf("list the pods of %s: %w", node.Name, err)
	}
	var refusal error
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		if pod.DeletionTimestamp != nil || owner != nil && owner.Kind == "DaemonSet" {
			continue
		}
		err := p.Kube.SubResource("eviction").Create(ctx, &pod, &policyv1.Eviction{})
		if refusal == nil && client.IgnoreNotFound(err) != nil {
			refusal = fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return refusal
}
