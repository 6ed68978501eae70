package rule

import (
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// ScaleUp is the diagnosis of a Service whose Deployment is at zero. It escalates if the Deployment is at zero on purpose.
func ScaleUp(v *access.View, cause format.Cause, subject, evidence string, d *appsv1.Deployment, service client.ObjectKey) plan.Diagnosis {
	evidence += ": deployment " + d.Name + " is scaled to zero"
	scale := action.Scale{Deployment: action.KeyOf(d), To: 1}
	if why := action.ScaledDownOnPurpose(d); why != "" {
		return plan.Escalate(cause, subject, evidence, why+", so ask its owner", scale.Commands(v.Systems)...)
	}
	return plan.Repair(cause, subject, evidence,
		plan.Do(scale, "scale deployment "+d.Name+" to 1", "its Service needs a backend").Lasting(),
		plan.Do(action.AwaitService{Service: action.Key(service)}, "wait for service "+service.Name, "a ready endpoint is the proof").Lasting())
}
