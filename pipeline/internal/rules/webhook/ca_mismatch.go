package webhook

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     format.WebhookCAMismatch,
		System:    rule.Webhooks,
		Subject:   configurationSubject,
		Evidence:  "Calls to a serving webhook have failed, and its `caBundle` does not vouch for the certificate in its Secret",
		Remedy:    "Add the Secret's authority to the bundle. Escalate if the Secret has none",
		Reads:     callReads("/metrics"),
		DependsOn: dependsOn,
		Detect:    withWorkloads((*backend).caMismatch),
	})
}

// caMismatch reads a backend's Secrets only once the API server has failed to call it. A capture has their certificates anyway.
func (b *backend) caMismatch(ctx context.Context) (*plan.Diagnosis, error) {
	if b.ignored || b.converts() || !b.serving[b.service] {
		return nil, nil
	}
	metrics, err := access.APIServerMetrics(b.View)
	if b.failures(metrics) == 0 && b.Capture == nil {
		return nil, rule.Optional("whether the API server can call the webhooks that have endpoints", err)
	}
	secrets, err := b.secrets(ctx)
	d := b.trust(secrets)
	if d == nil {
		return nil, err
	}
	return new(d.Affecting(b.affected()).Through(b.workloadChain()...)), nil
}

func (b *backend) trust(secrets []corev1.Secret) *plan.Diagnosis {
	var evidence string
	var steps []plan.Step
	for _, hook := range b.hooks {
		bundle := hook.ClientConfig.CABundle
		secret, authority := distrusted(secrets, b.host(), bundle)
		if secret == nil {
			continue
		}
		evidence = fmt.Sprintf("the caBundle of webhook %s lacks the authority of the certificate in Secret %s",
			hook.Name, client.ObjectKeyFromObject(secret))
		if authority == nil {
			const advice = "the Secret does not hold that authority: get it from whoever issued the certificate"
			describe := b.Kubectl("describe", "secret", "-n", secret.Namespace, secret.Name)
			return new(plan.Escalate(b.owner.Name, evidence, advice, describe))
		}
		// The old authority stays, since a pod may still serve an older certificate than its Secret has.
		set := action.SetCABundle{
			Hook: action.Hook{Configuration: b.owner, Name: hook.Name},
			From: bundle,
			To:   slices.Concat(authority, bundle),
		}
		step := plan.Do(set, "add the Secret's authority to the caBundle of "+hook.Name, "the backend is healthy, and only not trusted")
		steps = append(steps, step.Lasting())
	}
	if len(steps) == 0 {
		return nil
	}
	return new(plan.Repair(b.owner.Name, evidence, steps...))
}

// distrusted finds a Secret with a certificate for host, if the bundle vouches for none. The authority is one from that Secret that does.
func distrusted(secrets []corev1.Secret, host string, bundle []byte) (found *corev1.Secret, authority []byte) {
	for _, secret := range secrets {
		for _, entry := range slices.Sorted(maps.Keys(secret.Data)) {
			chain, _ := cert.ParseCertsPEM(secret.Data[entry]) // Most entries are not certificates.
			if len(chain) == 0 || chain[0].VerifyHostname(host) != nil {
				continue
			}
			_, unknown := errors.AsType[x509.UnknownAuthorityError](verify(chain, bundle))
			if !unknown {
				return nil, nil
			}
			found, authority = &secret, authorityIn(secret, chain)
		}
	}
	return found, authority
}

// authorityIn copies only certificates, since an entry may hold a key too. The pair's own entry counts if it ends in an authority.
func authorityIn(secret corev1.Secret, chain []*x509.Certificate) []byte {
	for _, entry := range slices.Sorted(maps.Keys(secret.Data)) {
		candidates, _ := cert.ParseCertsPEM(secret.Data[entry])
		encoded, err := cert.EncodeCertificates(rule.Where(candidates, func(c *x509.Certificate) bool { return c.IsCA })...)
		if err == nil && verify(chain, encoded) == nil {
			return encoded
		}
	}
	return nil
}

func verify(chain []*x509.Certificate, bundle []byte) error {
	// Only the signatures matter here, and webhook-ca-expired judges the dates.
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: validAt(chain[0])}
	options.Roots.AppendCertsFromPEM(bundle)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// validAt is now, or else the last moment of a certificate that has expired.
func validAt(c *x509.Certificate) time.Time {
	if now := time.Now(); now.Before(c.NotAfter) {
		return now
	}
	return c.NotAfter
}
