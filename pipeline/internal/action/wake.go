package action

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Wake annotates the ReplicaSets of a Deployment that lack pods. After many refusals, their backoff can be a quarter of an hour.
type Wake struct {
	Deployment Key `json:"deployment"`
}

func (a Wake) waiting(ctx context.Context, s *access.Systems) (c client.Client, waiting []*appsv1.ReplicaSet, err error) {
	c, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return nil, nil, err
	}
	sets, err := access.ReplicaSetsOf(ctx, c, d)
	for _, set := range sets {
		if set.Status.Replicas < ptr.Deref(set.Spec.Replicas, 1) {
			waiting = append(waiting, &set)
		}
	}
	return c, waiting, err
}

func (a Wake) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, sets, err := a.waiting(ctx, s)
	return len(sets) > 0, err
}

func (a Wake) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, sets, err := a.waiting(ctx, s)
	if err != nil {
		return err
	}
	now := time.Now().Format(time.RFC3339Nano)
	for _, set := range sets {
		if err := patch(ctx, c, save, set, func(set *appsv1.ReplicaSet) { annotate(set, "relapse/retried-at", now) }); err != nil {
			return fmt.Errorf("annotating ReplicaSet %s: %w", set.Name, err)
		}
	}
	return nil
}

func (a Wake) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("rollout", "restart", "-n", a.Deployment.Namespace, "deployment/"+a.Deployment.Name)}
}
