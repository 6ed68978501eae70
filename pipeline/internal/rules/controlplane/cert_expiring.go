package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "apiserver-cert-expiring",
		System:   rule.ControlPlane,
		Subject:  `the word "kube-apiserver"`,
		Evidence: "The API server's certificate is near its end",
		Remedy:   "Escalate",
		Detect:   detectExpiring,
	})
}

func detectExpiring(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	if v.Capture != nil {
		return nil, access.NotCaptured("the API server's certificate")
	}
	err := v.Reachable()
	if invalid, is := errors.AsType[x509.CertificateInvalidError](err); is && invalid.Reason == x509.Expired {
		evidence := "this machine refuses its certificate: " + invalid.Error()
		return []plan.Diagnosis{renew(evidence, "check this machine's clock. If that is right, renew")}, err
	}
	served := v.ServingCertificate()
	if err != nil || served == nil || !rule.NearItsEnd(served, v.Now()) && v.Now().Before(served.NotAfter) {
		return nil, err
	}
	return []plan.Diagnosis{renew("its certificate is valid until "+served.NotAfter.Format(time.RFC3339), "renew")}, nil
}

func renew(evidence, advice string) plan.Diagnosis {
	advice += " the control plane's certificates, which usually expire together, and then restart its components"
	return plan.Escalate("kube-apiserver", evidence, advice, "kubeadm certs check-expiration").
		Affecting("every client of the cluster")
}
