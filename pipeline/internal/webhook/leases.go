package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

func seesLeases(hook admissionv1.ValidatingWebhook) bool {
	return slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool {
		return has(r.Operations, admissionv1.Update) && has(r.APIGroups, coordinationv1.GroupName) && (has(r.Resources, "leases") || slices.Contains(r.Resources, "*/*"))
	}) && !slices.ContainsFunc(hook.MatchConditions, func(c admissionv1.MatchCondition) bool {
		return strings.Contains(c.Expression, "leases") || strings.Contains(c.Expression, coordinationv1.GroupName)
	})
}

// diagnoseStarved needs a lease that has lapsed, a webhook that sees its renewals, and slow calls to that webhook. Its policy does not matter.
func (in *inspection) diagnoseStarved(ctx context.Context, configurations []configuration) (diagnoses []plan.Diagnosis, err error) {
	if !slices.ContainsFunc(configurations, func(c configuration) bool { return slices.ContainsFunc(c.Fields.Webhooks, seesLeases) }) {
		return nil, nil
	}
	lapsed, err := access.Lapsed(ctx, in.kube)
	if len(lapsed) == 0 {
		return nil, err
	}
	var system corev1.Namespace
	calls, err := in.calls()
	if err := cmp.Or(err, in.kube.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)); err != nil {
		return nil, fmt.Errorf("why nobody renews lease %s: %w", lapsed[0].Name, err)
	}
	// One plan, since the leases come back only when no webhook holds them up.
	repair := plan.Diagnosis{Affected: "every workload: no pod is created, replaced or scheduled"}
	for _, c := range configurations {
		for _, hook := range c.Fields.Webhooks {
			if !seesLeases(hook) || !selects(hook.NamespaceSelector, system.Labels) || !selects(hook.ObjectSelector, lapsed[0].Labels) || calls[hook.Name].Slow == 0 {
				continue
			}
			repair.Steps = append(repair.Steps, plan.Do(action.ExemptLeases{Hook: action.Hook{Configuration: c.Ref, Name: hook.Name}}, "exempt Leases from "+hook.Name, "Ignore lets a write through only after the timeout").Lasting())
			if !slices.ContainsFunc(repair.Findings, func(f format.Finding) bool { return f.Subject == c.Name }) {
				repair.Findings = append(repair.Findings, format.Finding{Cause: format.WebhookStarvesLeases, Subject: c.Name, Evidence: fmt.Sprintf(
					"lease %s was last renewed %s ago; webhook %s sees each renewal and may take %d s, and %.0f calls to it have taken over %s",
					lapsed[0].Name, time.Since(lapsed[0].Spec.RenewTime.Time).Round(time.Second), hook.Name, ptr.Deref(hook.TimeoutSeconds, 10), calls[hook.Name].Slow, access.SlowCall)})
			}
		}
	}
	if len(repair.Steps) == 0 {
		return nil, plan.Unseen("why nobody renews lease " + lapsed[0].Name + ": no webhook explains it")
	}
	repair.Steps = append(repair.Steps, plan.Do(action.AwaitLeaders{}, "wait for the leases", "their holders restart, and can then replace the webhook's pods").Lasting())
	return []plan.Diagnosis{repair}, nil
}
