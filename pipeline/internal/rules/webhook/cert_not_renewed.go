package webhook

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "webhook-cert-not-renewed",
		System:   rule.Webhooks,
		Subject:  "cert-manager's Certificate, as NAMESPACE/NAME",
		Evidence: "The Certificate of a webhook's backend is near its end, and five minutes past its time of renewal",
		Remedy:   "Escalate, with cert-manager's own error",
		Reads:    callReads("certificates.cert-manager.io"),
		Detect:   detectNotRenewed,
	})
}

// renewalGrace is how long an issuer may take over a renewal that has fallen due.
const renewalGrace = 5 * time.Minute

// managedCertificate is cert-manager's record of the certificate in a Secret, which can be read without reading the Secret.
type managedCertificate struct {
	Spec struct {
		SecretName string
		DNSNames   []string
	}
	Status struct {
		NotBefore, NotAfter, RenewalTime metav1.Time
		Conditions                       []struct{ Type, Message string }
	}
}

var managedCertificates = access.ListOf[managedCertificate]("cert-manager.io", "Certificate")

func (c managedCertificate) expired(now time.Time) bool {
	return !c.Status.NotAfter.IsZero() && now.After(c.Status.NotAfter.Time)
}

// validity has only the times of the certificate.
func (c managedCertificate) validity() *x509.Certificate {
	return &x509.Certificate{NotBefore: c.Status.NotBefore.Time, NotAfter: c.Status.NotAfter.UTC()}
}

// overdue also asks for the time of renewal, since a site can set that as late as it likes.
func (c managedCertificate) overdue(now time.Time) bool {
	return rule.NearItsEnd(c.validity(), now) && now.Sub(c.Status.RenewalTime.Time) > renewalGrace
}

// issuing is cert-manager's own word on a renewal, after a colon. It is empty if there is none.
func (c managedCertificate) issuing() string {
	for _, condition := range c.Status.Conditions {
		if condition.Type == "Issuing" && condition.Message != "" {
			return ": " + condition.Message
		}
	}
	return ""
}

// detectNotRenewed keeps one finding for a Certificate that serves several configurations.
func detectNotRenewed(ctx context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := withWorkloads((*backend).diagnoseNotRenewed)(ctx, v)
	for _, d := range all {
		i := slices.IndexFunc(found, func(earlier plan.Diagnosis) bool { return earlier.Chain[0] == d.Chain[0] })
		switch {
		case i < 0:
			found = append(found, d)
		case found[i].Workload:
			found[i] = d
		}
	}
	return found, err
}

func (b *backend) diagnoseNotRenewed(_ context.Context) (*plan.Diagnosis, error) {
	c, err := b.managedCertificate()
	if c == nil || !c.Fields.overdue(b.Now()) {
		return nil, err
	}
	// The finding names no webhook, since a certificate that is still valid explains no failed call.
	id := c.Object()
	evidence := fmt.Sprintf("the certificate of webhook %s expires at %s, and has not been renewed%s", b.names()[0],
		c.Fields.Status.NotAfter.UTC().Format(time.RFC3339), c.Fields.issuing())
	d := plan.Escalate(id.Subject(), evidence, "check its issuer, and that cert-manager runs",
		b.Kubectl("describe", "certificates.cert-manager.io", "-n", c.Namespace, c.Name))
	return new(d.Affecting(b.affected() + ", once it has expired").Through(id).OfTenant(b.ignored)), nil
}

// managedCertificate finds the Certificate for the backend's name whose Secret the backend mounts, or nil.
// Of several, it takes the one that lasts longest, since nothing says which of them is served.
func (b *backend) managedCertificate() (*access.Custom[managedCertificate], error) {
	secrets := b.mountedSecrets()
	if len(secrets) == 0 {
		return nil, nil
	}
	all, err := managedCertificates(b.View)
	if err != nil {
		return nil, rule.Optional("when the certificates of webhooks expire", err)
	}
	own := rule.Where(all, func(c access.Custom[managedCertificate]) bool {
		spec := c.Fields.Spec
		return c.Namespace == b.service.Namespace && slices.Contains(secrets, spec.SecretName) && slices.Contains(spec.DNSNames, b.host())
	})
	if len(own) == 0 {
		return nil, nil
	}
	return new(slices.MaxFunc(own, func(a, b access.Custom[managedCertificate]) int {
		return a.Fields.Status.NotAfter.Compare(b.Fields.Status.NotAfter.Time)
	})), nil
}
