package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   format.WebhookBeforeService,
		System:  rule.Webhooks,
		Subject: configurationSubject,
		Evidence: "An OpenShift operator has been unable to find the webhook's Service, " +
			"and the webhook comes before that Service in its manifests or was created before it",
		Remedy:    "Move the webhook last in its manifests. Escalate if they are not in a ConfigMap",
		Reads:     openShiftReads,
		DependsOn: dependsOn,
		// A backend that comes and goes with upgrades can look dead, or even uninstalled, at any one moment.
		Refines: []format.Cause{format.WebhookBackendDown, format.WebhookBackendFragile},
		Detect:  eachBackend(admissionBackends, (*backend).beforeService),
	})
}

func (b *backend) beforeService(ctx context.Context) (*plan.Diagnosis, error) {
	complaint, err := b.complaint(func(problem string) bool { return strings.HasPrefix(problem, "unable to find service") })
	if complaint == nil {
		return nil, err
	}
	src, err := b.findSource(ctx)
	if err != nil {
		return nil, err
	}
	if src == nil {
		return b.createdBeforeService(complaint), nil
	}
	if src.webhook > src.service {
		return nil, nil
	}
	registration := src.documents[src.webhook]
	src.documents = append(slices.Delete(src.documents, src.webhook, src.webhook+1), registration)
	evidence := fmt.Sprintf("%s; in %s, the webhook comes before its Service", complaint, src)
	d := plan.Repair(b.owner.Name, evidence,
		src.steps("register the webhook last", "its Service must exist first", action.AwaitSettled{Hook: complaint.hook})...)
	return new(d.Through(complaint.object())), nil
}

// createdBeforeService needs a Service that came soon after the complaint. One that came much later was missing for another reason.
func (b *backend) createdBeforeService(complaint *complaint) *plan.Diagnosis {
	service := b.services[b.service]
	if service == nil || !b.serving[b.service] {
		return nil
	}
	created := service.CreationTimestamp.Time
	if created.Sub(complaint.at).Abs() > workload.StartUp {
		return nil
	}
	evidence := fmt.Sprintf("%s; its Service %s was created only at %s", complaint, b.service, created.UTC().Format(time.RFC3339))
	change := fmt.Sprintf("create Service %s, and wait for its endpoints, before registering %s", b.service, b.owner.Name)
	return b.inRelease(complaint, evidence, change)
}
