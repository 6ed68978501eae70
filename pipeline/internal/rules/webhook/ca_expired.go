package webhook

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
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
		Cause:   "webhook-ca-expired",
		System:  rule.Webhooks,
		Subject: ownerSubject,
		Evidence: "Every authority in the `caBundle` has expired, cert-manager's Certificate for the backend has, " +
			"or calls have failed and the certificate in the backend's Secret has",
		Remedy: "If the backend is its own issuer, as cert-manager's webhook is, save and delete the Secret of its expired authority. " +
			"Otherwise escalate, since only the certificate's issuer can renew it",
		Reads:     callReads("/metrics", "certificates.cert-manager.io"),
		DependsOn: []rule.System{rule.Etcd},
		Refines:   []format.Cause{format.WebhookCAMismatch, format.WebhookBackendDown},
		Detect:    withWorkloads((*backend).diagnoseExpired),
	})
}

func (b *backend) diagnoseExpired(ctx context.Context) (*plan.Diagnosis, error) {
	// A webhook whose backend is gone has a worse fault than its certificate.
	if b.service.Name != "" && b.services[b.service] == nil || b.ignored && !b.serving[b.service] {
		return nil, nil
	}
	expired := func(what string, c *x509.Certificate, steps ...plan.Step) *plan.Diagnosis {
		evidence := fmt.Sprintf("%s expired at %s, so no call to %s can succeed", what, c.NotAfter.Format(time.RFC3339), b.names()[0])
		advice := "have its issuer make a new one, and check that the caBundle follows. A backend that is its own issuer does so " +
			"once its Secret is deleted, and a restart alone loads the same certificate again"
		d := plan.Escalate(b.owner.Name, evidence, advice, b.describe(),
			b.Kubectl("get", "secrets", "-n", cmp.Or(b.service.Namespace, "NAMESPACE")))
		if len(steps) > 0 {
			d = plan.Repair(b.owner.Name, evidence, steps...)
		}
		return new(d.Affecting(b.affected()).Through(b.workloadChain()...).OfTenant(b.ignored))
	}
	if authority := b.lastAuthority(); authority != nil && b.Now().After(authority.NotAfter) {
		what := fmt.Sprintf("the authority %q in its caBundle", authority.Subject.CommonName)
		return expired(what, authority, b.renewal(ctx, authority)...), nil
	}
	managed, _ := b.managedCertificate() // webhook-cert-not-renewed reports the error.
	if managed != nil && managed.Fields.expired(b.Now()) {
		return expired("Certificate "+managed.Namespace+"/"+managed.Name, managed.Fields.validity()), nil
	}
	metrics, _ := access.APIServerMetrics(b.View) // webhook-calls-failing reports the error.
	if b.failures(metrics) == 0 && b.Capture == nil || !b.serving[b.service] {
		return nil, nil
	}
	certificates, err := b.certificates(ctx)
	own := rule.Where(certificates, func(c servingCertificate) bool { return c.VerifyHostname(b.host()) == nil })
	if len(own) == 0 || slices.ContainsFunc(own, func(c servingCertificate) bool { return b.Now().Before(c.NotAfter) }) {
		return nil, err
	}
	return expired("the certificate in Secret "+own[0].secret, own[0].Certificate), nil
}

// renewal has no steps unless the backend says that it keeps its authority in a Secret, and that Secret has the expired one.
// cert-manager's webhook makes a new authority once the Secret is gone: https://github.com/cert-manager/cert-manager/issues/7617.
func (b *backend) renewal(ctx context.Context, expired *x509.Certificate) []plan.Step {
	name := b.ownAuthority()
	if name == "" {
		return nil
	}
	secret, err := access.Get[corev1.Secret](ctx, b.Kube, client.ObjectKey{Namespace: b.service.Namespace, Name: name})
	if err != nil {
		return nil // Without the Secret there is no proof, and the finding is escalated.
	}
	held, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil || !held[0].Equal(expired) {
		return nil
	}
	remove := action.Delete{Object: action.RefOf(secret)}
	return []plan.Step{
		// The Secret is meant to come back, so its absence is not lasting.
		plan.Do(remove, "delete Secret "+name, "the backend then makes a new authority"),
		rule.AwaitService(b.service),
	}
}

// ownAuthority is the Secret in which a running backend keeps the authority that it has made. It is empty if there is none.
func (b *backend) ownAuthority() string {
	for _, w := range b.index.Behind(b.services[b.service]) {
		for _, container := range w.Spec().Containers {
			for _, arg := range container.Args {
				name, found := strings.CutPrefix(arg, "--dynamic-serving-ca-secret-name=")
				if found && w.Wanted > 0 {
					return name
				}
			}
		}
	}
	return ""
}
