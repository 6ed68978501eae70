package action

import (
	"context"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Leftover is a temporary change that is still in place.
type Leftover struct {
	What string
	Undo Action
}

// Leftovers finds temporary changes with no journal, by the annotations that Scale and SetPolicy leave while they are in place.
func Leftovers(ctx context.Context, c client.Client) (found []Leftover, err error) {
	deploymentsErr := access.Each(ctx, c, &appsv1.DeploymentList{}, func(d *appsv1.Deployment) {
		if before := StoppedFrom(d); before > 0 {
			had := text.Count(int(before), "replica")
			what := fmt.Sprintf("deployment %s/%s is scaled to zero, and had %s", d.Namespace, d.Name, had)
			found = append(found, Leftover{what, Scale{Deployment: KeyOf(d), To: before}})
		}
	})
	configurations, configurationsErr := ListConfigurations(ctx, c)
	for _, configuration := range configurations {
		noted := strings.Split(configuration.Fields.Metadata.Annotations[ignoredHooks], ",")
		restore := SetPolicy{Configuration: configuration.Ref, Hooks: noted, To: admissionv1.Fail}
		restore.Hooks = restore.differing(configuration.Fields.Webhooks)
		if len(restore.Hooks) > 0 {
			what := fmt.Sprintf("webhook %s has failurePolicy Ignore, and had Fail", strings.Join(restore.Hooks, ", "))
			found = append(found, Leftover{what, restore})
		}
	}
	return found, errors.Join(deploymentsErr, configurationsErr)
}
