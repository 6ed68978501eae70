// Package operators has the rules about what OpenShift's operators and Cluster API report.
package operators

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "clusteroperator-degraded",
		System:   rule.Operators,
		Symptom:  true,
		Subject:  "the ClusterOperator's name",
		Evidence: "An OpenShift ClusterOperator is `Degraded`, or is not `Available`",
		Reads:    []string{"clusteroperators.config.openshift.io"},
		Detect:   detectDegraded,
	})
}

// upgradeBlip is how long an operator may be unavailable while it is being upgraded. Degraded has a delay of its own.
const upgradeBlip = 2 * time.Minute

func detectDegraded(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	operators, err := action.ClusterOperators(v)
	if err == nil && len(operators) == 0 {
		return nil, fmt.Errorf("%w: the cluster has no ClusterOperators or Machines", access.ErrNotConfigured)
	}
	for _, operator := range operators {
		conditions := operator.Fields.Status.Conditions
		bad := meta.FindStatusCondition(conditions, "Degraded")
		if !meta.IsStatusConditionTrue(conditions, "Degraded") {
			bad = meta.FindStatusCondition(conditions, "Available")
			if !meta.IsStatusConditionFalse(conditions, "Available") ||
				meta.IsStatusConditionTrue(conditions, "Progressing") && v.Since(bad.LastTransitionTime.Time) < upgradeBlip {
				continue
			}
		}
		evidence := fmt.Sprintf("it has had %s=%s for %s (%s: %s)", bad.Type, bad.Status,
			rule.Age(v.Since(bad.LastTransitionTime.Time)), bad.Reason, bad.Message)
		d := plan.Escalate(operator.Name, evidence, "read the operator's log",
			v.Kubectl("describe", "clusteroperator", operator.Name))
		if strings.Contains(strings.ToLower(bad.Message), "webhook") {
			d = d.Blaming(plan.AnyCauseIn(rule.Webhooks), plan.AnyFindingOf(rule.WebhookCallsFailing))
		}
		if strings.Contains(bad.Message, "not ready") {
			d = d.Blaming(plan.AnyFindingOf(rule.NodeNotReady))
		}
		// Operators are written in Go, whose resolver begins each of its errors with "lookup".
		if operator.Name == "dns" || strings.Contains(bad.Message, "lookup ") {
			d = d.Blaming(plan.AnyCauseIn(rule.DNS), plan.AnyFindingOf(rule.DNSNotServing))
		}
		found = append(found, d.Affecting("what that operator manages, and every upgrade").
			Through(operator.Object()).Since(bad.LastTransitionTime.Time))
	}
	return found, err
}
