package action

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// RollBack gives a Deployment the template of an earlier ReplicaSet. It needs the Deployment still to have the template whose
// digest is From, and that revision never to have become available.
type RollBack struct {
	Deployment Key    `json:"deployment"`
	From       string `json:"from"`
	ReplicaSet string `json:"replicaSet"`
	Revision   int    `json:"revision"`
	// Service makes the rollback needless by having an endpoint, as it may after an earlier plan.
	Service Key `json:"service,omitzero"`
}

// NeverAvailable reports whether a Deployment's own status proves that its latest revision has never finished rolling out.
// The controller gives the Progressing condition the reason NewReplicaSetAvailable when a rollout completes, and keeps that
// reason if the pods fail later: https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/deployment/progress.go
func NeverAvailable(d *appsv1.Deployment) bool {
	if d.Spec.Paused || d.Status.ObservedGeneration < d.Generation {
		return false
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentProgressing {
			switch condition.Reason {
			case "NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated", "ProgressDeadlineExceeded":
				return true
			}
		}
	}
	return false
}

// restored returns the Deployment as it is, and as it would be after the rollback.
func (a RollBack) restored(ctx context.Context, s *access.Systems) (c client.Client, now, restored *appsv1.Deployment, err error) {
	c, now, err = get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return nil, nil, nil, err
	}
	_, set, err := get[appsv1.ReplicaSet](ctx, s, Key{a.Deployment.Namespace, a.ReplicaSet})
	if err != nil {
		return nil, nil, nil, err
	}
	restored = now.DeepCopy()
	restored.Spec.Template = set.Spec.Template
	delete(restored.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return c, now, restored, nil
}

func (a RollBack) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	c, now, restored, err := a.restored(ctx, s)
	if err != nil {
		return false, err
	}
	template := Digest(now.Spec.Template)
	if template == Digest(restored.Spec.Template) {
		return false, nil
	}
	if template != a.From {
		return false, Changed("deployment " + now.Name + " has a newer revision")
	}
	serves, err := access.Serves(ctx, c, client.ObjectKey(a.Service))
	if err != nil || serves {
		return false, err
	}
	if !NeverAvailable(now) {
		return false, Changed("the latest revision of deployment " + now.Name + " may have been available, so it is not rolled back")
	}
	return true, nil
}

func (a RollBack) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, now, restored, err := a.restored(ctx, s)
	if err != nil {
		return err
	}
	return patch(ctx, c, save, now, func(d *appsv1.Deployment) { d.Spec.Template = restored.Spec.Template })
}

func (a RollBack) Commands(s *access.Systems) []string {
	d := a.Deployment
	return []string{s.Kubectl("rollout", "undo", "-n", d.Namespace, "deployment/"+d.Name, fmt.Sprint("--to-revision=", a.Revision))}
}
