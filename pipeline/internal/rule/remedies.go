package rule

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// AtZero is a Service whose Deployment has no replicas.
type AtZero struct {
	Service    client.ObjectKey
	Deployment *appsv1.Deployment
}

// Diagnose scales the Deployment up, or escalates if it is at zero on purpose.
func (z AtZero) Diagnose(ctx context.Context, v *access.View, cause format.Cause, subject, evidence string) (plan.Diagnosis, error) {
	evidence += ": deployment " + z.Deployment.Name + " is scaled to zero"
	scale := action.Scale{Deployment: action.KeyOf(z.Deployment), To: 1}
	why, err := action.WhyAtZero(ctx, v.Systems, scale.Deployment)
	if err != nil {
		why = "whether that is on purpose could not be read"
	}
	if why != "" {
		return plan.Escalate(cause, subject, evidence, why+", so ask its owner", scale.Commands(v.Systems)...), err
	}
	await := action.AwaitService{Service: action.Key(z.Service)}
	return plan.Repair(cause, subject, evidence,
		plan.Do(scale, "scale deployment "+z.Deployment.Name+" to 1", "its Service needs a backend").Lasting(),
		plan.Do(await, "wait for service "+z.Service.Name, "a ready endpoint is the proof").Lasting()), nil
}
