package etcd

import (
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "etcd-client-cert-expiring",
		System:   rule.Etcd,
		Subject:  `the word "etcd-client"`,
		Evidence: "The target's client certificate for etcd was issued for over a week, and is near its end",
		Remedy:   "Escalate",
		Detect:   detectClientExpiring,
	})
}

func detectClientExpiring(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	own, err := v.EtcdClientCertificate()
	if err != nil {
		return nil, err
	}
	if own == nil || rule.ForOneSession(own) || !rule.NearItsEnd(own, v.Now()) {
		return nil, nil
	}
	evidence := fmt.Sprintf("the client certificate in %s, for %q, expires at %s", v.Etcd.CertFile, own.Subject.CommonName,
		own.NotAfter.Format(time.RFC3339))
	advice := "renew it, and check the API server's client certificate for etcd, which may have been issued on the same day"
	d := plan.Escalate("etcd-client", evidence, advice, "kubeadm certs check-expiration")
	return []plan.Diagnosis{d.Affecting("every client of etcd that has this certificate, such as a backup job")}, nil
}
