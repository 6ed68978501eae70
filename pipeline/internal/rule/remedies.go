package rule

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// AtZero is a Service whose Deployment has no replicas.
type AtZero struct {
	Service    client.ObjectKey
	Deployment *appsv1.Deployment
	// Replicas is how many it gets if nothing says how many it had.
	Replicas int32
}

// Diagnose scales the Deployment up, or escalates if it is at zero on purpose.
func (z AtZero) Diagnose(ctx context.Context, v *access.View, subject, evidence string) (plan.Diagnosis, error) {
	evidence += ": deployment " + z.Deployment.Name + " is scaled to zero"
	scale, why, err := action.ScaleUp(ctx, v.Systems, action.KeyOf(z.Deployment), max(z.Replicas, 1))
	if err != nil {
		why = "whether that is on purpose could not be read"
	}
	if why != "" {
		return plan.Escalate(subject, evidence, why+", so ask its owner", scale.Commands(v.Systems)...), err
	}
	d := plan.Repair(subject, evidence, ScaleUp(scale), AwaitService(z.Service))
	if scale.To > 1 {
		all := action.AwaitRollout{Deployment: scale.Deployment}
		d.Steps = append(d.Steps, plan.Do(all, "wait for all its replicas", "one may not bear the load").Lasting())
	}
	return d, nil
}

// ScaleUp is the step that gives a Service its pods again.
func ScaleUp(up action.Scale) plan.Step {
	return plan.Do(up, fmt.Sprintf("scale deployment %s to %d", up.Deployment.Name, up.To), "its Service needs a backend").Lasting()
}

// AwaitService is the step that waits until a Service has a backend again.
func AwaitService(service client.ObjectKey) plan.Step {
	await := action.AwaitService{Service: action.Key(service)}
	return plan.Do(await, "wait for service "+service.Name, "a ready endpoint is the proof").Lasting()
}
