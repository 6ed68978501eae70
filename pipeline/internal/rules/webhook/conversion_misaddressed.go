package webhook

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     "conversion-misaddressed",
		System:    rule.Webhooks,
		Subject:   "the CustomResourceDefinition's name",
		Evidence:  "Its conversion Service does not exist, and a Service of that name is serving in another namespace",
		Remedy:    "Name that namespace, if the `caBundle` vouches for the certificate that its backend has. Otherwise escalate",
		Reads:     callReads(),
		DependsOn: []rule.System{rule.Etcd},
		Refines:   []format.Cause{format.WebhookBackendDown},
		Detect:    withWorkloads((*backend).diagnoseMisaddressed),
	})
}

func (b *backend) diagnoseMisaddressed(ctx context.Context) (*plan.Diagnosis, error) {
	if !b.converts() || b.service.Name == "" || b.services[b.service] != nil {
		return nil, nil
	}
	var namespaces []string
	for key := range b.services {
		if key.Name == b.service.Name && b.serving[key] {
			namespaces = append(namespaces, key.Namespace)
		}
	}
	if len(namespaces) == 0 {
		return nil, nil
	}
	slices.Sort(namespaces)
	evidence := fmt.Sprintf("it looks for its conversion Service %s in namespace %s, and that Service is in namespace %s",
		b.service.Name, b.service.Namespace, text.Some(namespaces))
	finish := func(d plan.Diagnosis) *plan.Diagnosis {
		return new(d.Affecting(b.affected()).Through(b.owner.Object()))
	}
	if len(namespaces) > 1 || !b.vouchedFor(ctx, namespaces[0]) {
		advice := "if that is its backend, set spec.conversion.webhook.clientConfig.service.namespace. Do not delete the definition, " +
			"which would delete its objects"
		return finish(plan.Escalate(b.owner.Name, evidence, advice, b.Kubectl("edit", "crd", b.owner.Name))), nil
	}
	patch, err := b.readdress(ctx, namespaces[0])
	if err != nil {
		return nil, err
	}
	step := plan.Do(patch, "point "+b.owner.Name+" at namespace "+namespaces[0],
		"the backend there has a certificate that its caBundle vouches for")
	return finish(plan.Repair(b.owner.Name, evidence, step.Lasting())), nil
}

// vouchedFor is the proof that a Service is the definition's own backend. Its name alone is none, since any tenant can choose it.
func (b *backend) vouchedFor(ctx context.Context, namespace string) bool {
	moved := *b
	moved.service.Namespace = namespace
	certificates, _ := moved.certificates(ctx) // Without the Secret there is no proof, and the finding is escalated.
	options := x509.VerifyOptions{DNSName: moved.host(), Roots: x509.NewCertPool(), CurrentTime: b.Now()}
	options.Roots.AppendCertsFromPEM(b.hooks[0].ClientConfig.CABundle)
	return slices.ContainsFunc(certificates, func(c servingCertificate) bool {
		_, err := c.Verify(options)
		return err == nil
	})
}

func (b *backend) readdress(ctx context.Context, namespace string) (action.Action, error) {
	before, err := b.owner.Get(ctx, b.Kube)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", b.owner.Object(), err)
	}
	after := before.DeepCopy()
	if err := unstructured.SetNestedField(after.Object, namespace, "spec", "conversion", "webhook", "clientConfig", "service",
		"namespace"); err != nil {
		return nil, err
	}
	return action.NewPatch(action.RefOf(before), before, after)
}
