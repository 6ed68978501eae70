package controlplane

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "logins-failing",
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-apiserver"`,
		Evidence: "During the look, the API server refuses the credentials of a tenth of its requests",
		Reads:    access.MetricsReads(),
		Detect:   detectFailingLogins,
	})
}

func refusedLogins(m access.Metrics) float64 {
	return m.Sum("authentication_attempts", access.Labels{"result": "error"})
}

func detectFailingLogins(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	before, err := access.APIServerMetrics(v)
	if refusedLogins(before) <= fewRequests {
		return nil, rule.Optional("whether the API server rejects requests", err)
	}
	readings, err := access.RecentMetrics(v)
	refused := readings.Growth(refusedLogins)
	all := readings.Growth(func(m access.Metrics) float64 { return m.Sum("authentication_attempts", nil) })
	if refused <= fewRequests || refused*10 < all {
		return nil, err
	}
	d := plan.Escalate("kube-apiserver", fmt.Sprintf("it refused the credentials of %.0f of the %.0f requests during this look", refused, all),
		`its log has the reason for each, after "Unable to authenticate the request"`,
		v.Kubectl("logs", "-n", "kube-system", "-l", "component=kube-apiserver", "--tail=50"))
	return []plan.Diagnosis{d.Affecting("the clients that have those credentials").Blaming(plan.AnyFindingOf(expiredClients))}, nil
}
