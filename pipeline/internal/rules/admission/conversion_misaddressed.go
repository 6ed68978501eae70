package admission

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const misaddressed = "conversion-misaddressed"

func init() {
	rule.Register(rule.Rule{
		Cause:     misaddressed,
		System:    rule.Webhooks,
		Subject:   "the CustomResourceDefinition's name",
		Evidence:  "Its conversion Service does not exist, and a Service of that name is serving in another namespace",
		Remedy:    "Name that namespace, if the `caBundle` vouches for the certificate that its backend has. Otherwise escalate",
		Reads:     reads(),
		DependsOn: []rule.System{rule.Etcd},
		Refines:   []format.Cause{format.WebhookBackendDown},
		Detect:    eachBackend((*look).diagnoseMisaddressed),
	})
}

func (l *look) diagnoseMisaddressed(ctx context.Context, b *backend) (*plan.Diagnosis, error) {
	if b.owner.Kind != definitionKind || b.config.Service == nil || l.services[b.service()] != nil {
		return nil, nil
	}
	var namespaces []string
	for key := range l.services {
		if key.Name == b.service().Name && l.serving[key] {
			namespaces = append(namespaces, key.Namespace)
		}
	}
	if len(namespaces) == 0 {
		return nil, nil
	}
	slices.Sort(namespaces)
	evidence := fmt.Sprintf("it looks for its conversion Service %s in namespace %s, and that Service is in namespace %s",
		b.service().Name, b.service().Namespace, text.Some(namespaces))
	finish := func(d plan.Diagnosis) *plan.Diagnosis { return new(d.Affecting(b.affected()).Through(b.owner)) }
	if len(namespaces) > 1 || !l.vouchedFor(ctx, b, namespaces[0]) {
		advice := "if that is its backend, set spec.conversion.webhook.clientConfig.service.namespace. Do not delete the definition, " +
			"which would delete its objects"
		return finish(plan.Escalate(misaddressed, b.owner.Name, evidence, advice, l.Kubectl("edit", "crd", b.owner.Name))), nil
	}
	patch, err := l.readdress(ctx, b, namespaces[0])
	if err != nil {
		return nil, err
	}
	step := plan.Do(patch, "point "+b.owner.Name+" at namespace "+namespaces[0],
		"the backend there has a certificate that its caBundle vouches for")
	return finish(plan.Repair(misaddressed, b.owner.Name, evidence, step.Lasting())), nil
}

// vouchedFor is the proof that a Service is the definition's own backend. Its name alone is none, since any tenant can choose it.
func (l *look) vouchedFor(ctx context.Context, b *backend, namespace string) bool {
	moved := *b
	moved.config.Service = &admissionv1.ServiceReference{Namespace: namespace, Name: b.service().Name}
	certificates, _ := l.certificates(ctx, &moved) // Without the Secret there is no proof, and the finding is escalated.
	options := x509.VerifyOptions{DNSName: moved.host(), Roots: x509.NewCertPool(), CurrentTime: l.Now()}
	options.Roots.AppendCertsFromPEM(b.config.CABundle)
	return slices.ContainsFunc(certificates, func(c servingCertificate) bool {
		_, err := c.Verify(options)
		return err == nil
	})
}

func (l *look) readdress(ctx context.Context, b *backend, namespace string) (action.Action, error) {
	c, err := l.Cluster()
	if err != nil {
		return nil, err
	}
	before, err := access.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: definitionKind, Name: b.owner.Name}.Get(ctx, c)
	if err != nil {
		return nil, err
	}
	after := before.DeepCopy()
	if err := unstructured.SetNestedField(after.Object, namespace, "spec", "conversion", "webhook", "clientConfig", "service",
		"namespace"); err != nil {
		return nil, err
	}
	return action.NewPatch(action.RefOf(before), before, after)
}
