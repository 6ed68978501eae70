package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Wake annotates the ReplicaSets of a Deployment that lack pods. After many refusals, their backoff can be a quarter of an hour.
type Wake struct {
	Deployment Key `json:"deployment"`
}

func (a Wake) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return nil, err
	}
	sets, err := access.ReplicaSetsOf(ctx, s.Kube, d)
	waiting := slices.DeleteFunc(sets, func(set appsv1.ReplicaSet) bool { return set.Status.Replicas >= ptr.Deref(set.Spec.Replicas, 1) })
	return onlyIf(len(waiting) > 0, func(save Save) error {
		for _, set := range waiting {
			wake := patch(ctx, s.Kube, &set, func() { annotate(&set, "relapse/retried-at", time.Now().Format(time.RFC3339Nano)) })
			if err := wake(save); err != nil {
				return fmt.Errorf("annotating ReplicaSet %s: %w", set.Name, err)
			}
		}
		return nil
	}), err
}

func (a Wake) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("rollout", "restart", "-n", a.Deployment.Namespace, "deployment/"+a.Deployment.Name)}
}
