package controlplane

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "kubeconfig-cert-expiring",
		System:  rule.ControlPlane,
		Subject: `the word "kubeconfig"`,
		Evidence: "The kubeconfig's client certificate was issued for over a week and is near its end, " +
			"or it has expired and the API server refuses it",
		Remedy: "Escalate",
		Detect: detectKubeconfigExpiring,
	})
}

func detectKubeconfigExpiring(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	// Even a refusal gives the API server's clock, so this comes first.
	clusterErr := v.Reachable()
	own, err := v.ClientCertificate()
	if err != nil {
		return nil, err
	}
	if own == nil || rule.ForOneSession(own) {
		return nil, clusterErr
	}
	var state string
	switch {
	case rule.NearItsEnd(own, v.Now()):
		state = "expires"
	case v.Now().After(own.NotAfter) && apierrors.IsUnauthorized(clusterErr):
		state = "expired"
	default:
		return nil, clusterErr
	}
	evidence := fmt.Sprintf("its client certificate, for %q, %s at %s", own.Subject.CommonName, state, own.NotAfter.Format(time.RFC3339))
	advice := "get a new kubeconfig, and check the control plane's certificates, which may have been issued on the same day"
	d := plan.Escalate("kubeconfig", evidence, advice, "kubeadm certs check-expiration")
	return []plan.Diagnosis{d.Affecting("everybody who uses this kubeconfig")}, clusterErr
}
