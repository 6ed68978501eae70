// Package admission has the rules about webhooks whose calls fail, or whose answers do damage.
package admission

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// reads is what a rule reads by calling backends and workload.All, and then some more.
func reads(more ...string) []string {
	return workload.Reads(append(more, "services", "endpointslices.discovery.k8s.io", "customresourcedefinitions.apiextensions.k8s.io",
		"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io")...)
}

const definitionKind = "CustomResourceDefinition"

// backend is the webhooks of one configuration, or of one CustomResourceDefinition, that call the same place in the same way.
type backend struct {
	owner plan.Object
	names []string
	// config and timeout are the first webhook's.
	config  admissionv1.WebhookClientConfig
	timeout time.Duration
	// ignored is true if a failed call lets the request through.
	ignored bool
}

// service is empty for a URL.
func (b *backend) service() client.ObjectKey {
	ref := ptr.Deref(b.config.Service, admissionv1.ServiceReference{})
	return client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
}

func (b *backend) describe(v *access.View) string {
	return v.Kubectl("describe", strings.ToLower(b.owner.Kind), b.owner.Name)
}

func (b *backend) affected() string {
	switch {
	case b.owner.Kind == definitionKind:
		return "every read or write of " + b.owner.Name + " that needs another version than the stored one"
	case b.ignored:
		return "every request that the webhook should see: each goes through unchecked"
	}
	return "every request that the webhook has to approve"
}

// failures counts the calls that have failed since the API servers started.
func (b *backend) failures(metrics access.Metrics) (failed float64) {
	if b.owner.Kind == definitionKind {
		return metrics.Sum("apiserver_crd_conversion_webhook_duration_seconds_count",
			access.Labels{"crd_name": b.owner.Name, "succeeded": "false"})
	}
	for _, name := range b.names {
		failed += metrics.Sum("apiserver_admission_webhook_rejection_count",
			access.Labels{"name": name, "error_type": "calling_webhook_error"})
		failed += metrics.Sum("apiserver_admission_webhook_fail_open_count", access.Labels{"name": name})
	}
	return failed
}

// calls counts all calls since the API servers started.
func (b *backend) calls(metrics access.Metrics) (all float64) {
	if b.owner.Kind == definitionKind {
		return metrics.Sum("apiserver_crd_conversion_webhook_duration_seconds_count", access.Labels{"crd_name": b.owner.Name})
	}
	for _, name := range b.names {
		all += metrics.Sum("apiserver_admission_webhook_admission_duration_seconds_count", access.Labels{"name": name})
	}
	return all
}

var (
	mutating   = access.Every[*admissionv1.MutatingWebhookConfiguration](&admissionv1.MutatingWebhookConfigurationList{}, nil)
	validating = access.Every[*admissionv1.ValidatingWebhookConfiguration](&admissionv1.ValidatingWebhookConfigurationList{}, nil)
)

type backendList []*backend

func (l *backendList) add(
	owner plan.Object, name string, config admissionv1.WebhookClientConfig, policy *admissionv1.FailurePolicyType, timeout *int32,
) {
	added := &backend{
		owner: owner, names: []string{name}, config: config, timeout: time.Duration(ptr.Deref(timeout, 10)) * time.Second,
		ignored: ptr.Deref(policy, admissionv1.Fail) == admissionv1.Ignore,
	}
	for _, b := range *l {
		if b.owner == owner && b.service() == added.service() && b.ignored == added.ignored &&
			bytes.Equal(b.config.CABundle, config.CABundle) {
			b.names = append(b.names, name)
			return
		}
	}
	*l = append(*l, added)
}

var backends = access.Shared(func(_ context.Context, v *access.View) (all backendList, err error) {
	mutators, mutatingErr := mutating(v)
	for _, c := range mutators {
		for _, hook := range c.Webhooks {
			all.add(workload.ObjectOf("MutatingWebhookConfiguration", c), hook.Name, hook.ClientConfig, hook.FailurePolicy,
				hook.TimeoutSeconds)
		}
	}
	validators, validatingErr := validating(v)
	for _, c := range validators {
		for _, hook := range c.Webhooks {
			all.add(workload.ObjectOf("ValidatingWebhookConfiguration", c), hook.Name, hook.ClientConfig, hook.FailurePolicy,
				hook.TimeoutSeconds)
		}
	}
	definitions, definitionsErr := access.Definitions(v)
	for _, d := range definitions {
		// With one version there is nothing to convert.
		if hook := d.Fields.Spec.Conversion.Webhook; hook != nil && len(d.Fields.Spec.Versions) > 1 {
			all.add(plan.Object{Kind: definitionKind, Name: d.Name}, d.Name, hook.ClientConfig, nil, nil)
		}
	}
	return all, errors.Join(mutatingErr, validatingErr, definitionsErr)
})

// look is what the rules of this package share.
type look struct {
	*access.View
	backends []*backend
	services map[client.ObjectKey]*corev1.Service
	serving  map[client.ObjectKey]bool
	index    *workload.Index
}

// eachBackend diagnoses every backend, and keeps one finding for each configuration.
func eachBackend(diagnose func(*look, context.Context, *backend) (*plan.Diagnosis, error)) rule.Detect {
	return func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		all, err := backends(v)
		if len(all) == 0 {
			return nil, err
		}
		l := &look{View: v, backends: all}
		var errs [3]error
		l.services, errs[0] = v.Services()
		l.serving, errs[1] = v.Serving()
		l.index, errs[2] = workload.All(v)
		if unread := errors.Join(errs[:]...); unread != nil {
			return nil, errors.Join(err, unread)
		}
		found, unchecked := rule.Each(all, func(b *backend) (*plan.Diagnosis, error) { return diagnose(l, ctx, b) })
		found = slices.CompactFunc(found, func(a, b plan.Diagnosis) bool { return a.Chain[0] == b.Chain[0] && a.Workload == b.Workload })
		return found, errors.Join(err, unchecked)
	}
}

// chain goes from the configuration to the workloads behind its Service.
func (l *look) chain(b *backend) []plan.Object {
	if service := l.services[b.service()]; service != nil {
		return append([]plan.Object{b.owner}, l.index.ChainOf(service)...)
	}
	return []plan.Object{b.owner}
}

// servingCertificate is a certificate that a backend's pods mount.
type servingCertificate struct {
	*x509.Certificate
	secret string
}

// certificates reads the backend's own Secrets, which doctor's role does not allow. Call it only after calls have failed.
func (l *look) certificates(ctx context.Context, b *backend) (found []servingCertificate, err error) {
	c, err := l.Cluster()
	service := l.services[b.service()]
	if err != nil || service == nil {
		return nil, err
	}
	for _, w := range l.index.Behind(service) {
		for _, mounted := range w.Spec().Volumes {
			if mounted.Secret == nil {
				continue
			}
			var secret corev1.Secret
			err := c.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: mounted.Secret.SecretName}, &secret)
			if client.IgnoreNotFound(err) != nil {
				return nil, rule.Optional("the certificate of "+b.owner.Name, err)
			}
			for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
				chain, _ := cert.ParseCertsPEM(secret.Data[key]) // Most entries are not certificates.
				if len(chain) > 0 && len(chain[0].DNSNames) > 0 {
					found = append(found, servingCertificate{chain[0], w.Namespace + "/" + secret.Name})
				}
			}
		}
	}
	return found, nil
}

// host is the name that the API server expects in the backend's certificate.
func (b *backend) host() string { return b.service().Name + "." + b.service().Namespace + ".svc" }

// lastAuthority is the certificate of the caBundle that lasts longest, or nil.
func (b *backend) lastAuthority() *x509.Certificate {
	authorities, err := cert.ParseCertsPEM(b.config.CABundle)
	if err != nil {
		return nil
	}
	return slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}
