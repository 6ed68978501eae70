package controlplane

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const expiredClients = "client-certificates-expired"

func init() {
	rule.Register(rule.Rule{
		Cause:    expiredClients,
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-apiserver"`,
		Evidence: "Requests with an expired client certificate arrive during the look",
		Reads:    access.MetricsReads(),
		Detect:   detectExpiredClients,
	})
}

// expiredCertificates counts requests whose certificate had no time left. The API server measures that before it verifies one:
// https://github.com/kubernetes/apiserver/blob/master/pkg/authentication/request/x509/x509.go.
func expiredCertificates(metrics access.Metrics) float64 {
	return metrics.Sum("apiserver_client_certificate_expiration_seconds_bucket", access.Labels{"le": "0"})
}

func detectExpiredClients(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	before, err := access.APIServerMetrics(v)
	if expiredCertificates(before) == 0 {
		return nil, rule.Optional("whether the API server rejects requests", err)
	}
	readings, err := access.RecentMetrics(v)
	growth := readings.Growth(expiredCertificates)
	if growth == 0 {
		return nil, err
	}
	d := plan.Escalate("kube-apiserver", fmt.Sprintf("%.0f requests during this look had an expired certificate", growth),
		`the API server's log names each, after "Unable to authenticate the request"`, "kubeadm certs check-expiration")
	return []plan.Diagnosis{d.Affecting("the kubelets or components that have those certificates")}, nil
}
