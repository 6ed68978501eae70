package etcd

import (
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const certExpiring = "etcd-cert-expiring"

func init() {
	rule.Register(rule.Rule{
		Cause:    certExpiring,
		System:   rule.Etcd,
		Symptom:  true,
		Subject:  `the word "etcd"`,
		Evidence: "The certificate that a member serves is near its end",
		Detect:   detectExpiring,
	})
}

func detectExpiring(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	c, err := statuses(v)
	for _, a := range c.answered {
		if a.certificate != nil && rule.NearItsEnd(a.certificate, v.Now()) {
			evidence := fmt.Sprintf("the certificate of member %s expires at %s", a.name(), a.certificate.NotAfter.Format(time.RFC3339))
			d := plan.Escalate("etcd", evidence, "renew the certificates of every member", "kubeadm certs check-expiration")
			return []plan.Diagnosis{d.Affecting("every new client of etcd, once it has expired").
				Blaming(plan.AnyFindingOf(format.EtcdCertExpired))}, nil
		}
	}
	return nil, err
}
