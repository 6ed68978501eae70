package admission

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const caExpired = "webhook-ca-expired"

func init() {
	rule.Register(rule.Rule{
		Cause:   caExpired,
		System:  rule.Webhooks,
		Subject: "the webhook configuration's or CustomResourceDefinition's name",
		Evidence: "Every authority in the `caBundle` has expired, or calls have failed and the certificate in the backend's Secret has " +
			"expired",
		Remedy:  "Escalate, since only the certificate's issuer can renew it",
		Reads:   reads("/metrics"),
		Refines: []format.Cause{format.WebhookCAMismatch, format.WebhookBackendDown},
		Detect:  eachBackend((*look).diagnoseExpired),
	})
}

func (l *look) diagnoseExpired(ctx context.Context, b *backend) (*plan.Diagnosis, error) {
	// A webhook whose backend is gone has a worse fault than its certificate.
	if b.config.Service != nil && l.services[b.service()] == nil || b.ignored && !l.serving[b.service()] {
		return nil, nil
	}
	expired := func(what string, c *x509.Certificate) *plan.Diagnosis {
		evidence := fmt.Sprintf("%s expired at %s, so calls to %s fail with \"x509: certificate has expired\"", what,
			c.NotAfter.Format(time.RFC3339), b.names[0])
		advice := "have its issuer make a new one, and check that the caBundle follows. A backend that is its own issuer does so " +
			"once its Secret is deleted, and a restart alone loads the same certificate again"
		d := plan.Escalate(caExpired, b.owner.Name, evidence, advice, b.describe(l.View),
			l.Kubectl("get", "secrets", "-n", cmp.Or(b.service().Namespace, "NAMESPACE")))
		return new(d.Affecting(b.affected()).Through(l.chain(b)...).OfTenant(b.ignored))
	}
	if authority := b.lastAuthority(); authority != nil && l.Now().After(authority.NotAfter) {
		return expired(fmt.Sprintf("the authority %q in its caBundle", authority.Subject.CommonName), authority), nil
	}
	metrics, _ := access.APIServerMetrics(l.View) // webhook-calls-failing reports the error.
	if b.failures(metrics) == 0 || !l.serving[b.service()] {
		return nil, nil
	}
	certificates, err := l.certificates(ctx, b)
	own := rule.Where(certificates, func(c servingCertificate) bool { return c.VerifyHostname(b.host()) == nil })
	if len(own) == 0 || slices.ContainsFunc(own, func(c servingCertificate) bool { return l.Now().Before(c.NotAfter) }) {
		return nil, err
	}
	return expired("the certificate in Secret "+own[0].secret, own[0].Certificate), nil
}
