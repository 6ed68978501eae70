// Package webhook has the rules about admission and conversion webhooks.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const (
	configurationSubject = "the webhook configuration's name"
	ownerSubject         = "the webhook configuration's or CustomResourceDefinition's name"
	definitionKind       = "CustomResourceDefinition"
)

// reads adds what every rule of this package reads.
func reads(more ...string) []string {
	return append(more,
		"mutatingwebhookconfigurations."+admissionv1.GroupName, "validatingwebhookconfigurations."+admissionv1.GroupName,
		"customresourcedefinitions.apiextensions.k8s.io", "services", "endpointslices.discovery.k8s.io", "deployments.apps")
}

// callReads adds what a rule reads by using withWorkloads.
func callReads(more ...string) []string { return workload.Reads(reads(more...)...) }

// dependsOn has no DNS, because the API server finds a webhook's Service without it.
var dependsOn = []rule.System{rule.Etcd}

// withoutControllers comes before any repair that needs a new pod.
var withoutControllers = []format.Cause{format.WebhookStarvesLeases}

var configurations = access.FromCluster(func(ctx context.Context, v *access.View) ([]action.Configuration, error) {
	return action.ListConfigurations(ctx, v.Kube)
})

// backend is one Service or URL, and the webhooks of one object that call it and have the same failure policy.
type backend struct {
	*access.View
	// owner is a webhook configuration, or a CustomResourceDefinition.
	owner access.Ref
	// service is empty for a URL.
	service client.ObjectKey
	hooks   []admissionv1.ValidatingWebhook
	// ignored is true if a failed call lets the request through, and whole if the owner has no other webhook.
	ignored, whole bool

	// diagnoseEach sets these, and withWorkloads the index.
	services map[client.ObjectKey]*corev1.Service
	serving  map[client.ObjectKey]bool
	index    *workload.Index
}

func (b *backend) converts() bool { return b.owner.Kind == definitionKind }

func (b *backend) names() (names []string) {
	for _, hook := range b.hooks {
		names = append(names, hook.Name)
	}
	return names
}

func (b *backend) describe() string {
	return b.Kubectl("describe", strings.ToLower(b.owner.Kind), b.owner.Name)
}

func diagnoseEach(v *access.View, backends []*backend, diagnose func(*backend) (*plan.Diagnosis, error)) ([]plan.Diagnosis, error) {
	if len(backends) == 0 {
		return nil, nil
	}
	services, servicesErr := v.Services()
	serving, servingErr := v.Serving()
	if err := errors.Join(servicesErr, servingErr); err != nil {
		return nil, err
	}
	return rule.Each(backends, func(b *backend) (*plan.Diagnosis, error) {
		if err := v.CoversBackend(b.service.Namespace); err != nil && b.service.Name != "" {
			return nil, err
		}
		b.services, b.serving = services, serving
		return diagnose(b)
	})
}

// eachBackend makes the Detect of a rule about webhooks that must not fail. diagnose
// returns nil for a backend that does not have the rule's cause.
func eachBackend(
	list func(*access.View) ([]*backend, error), diagnose func(*backend, context.Context) (*plan.Diagnosis, error),
) rule.Detect {
	return func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		backends, listErr := list(v)
		strict := rule.Where(backends, func(b *backend) bool { return !b.ignored })
		found, err := diagnoseEach(v, strict, func(b *backend) (*plan.Diagnosis, error) {
			d, err := diagnose(b, ctx)
			if d == nil {
				return nil, err
			}
			d.Chain = append(b.chain(), d.Chain...)
			return new(d.Affecting(b.affected())), err
		})
		return found, errors.Join(listErr, err)
	}
}

// withWorkloads makes the Detect of a rule that looks at every backend and at its workloads. It keeps one finding for each owner.
func withWorkloads(diagnose func(*backend, context.Context) (*plan.Diagnosis, error)) rule.Detect {
	return func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		all, err := allBackends(v)
		found, unchecked := diagnoseEach(v, all, func(b *backend) (_ *plan.Diagnosis, err error) {
			if b.index, err = workload.All(v); err != nil {
				return nil, err
			}
			return diagnose(b, ctx)
		})
		found = slices.CompactFunc(found, func(a, b plan.Diagnosis) bool { return a.Chain[0] == b.Chain[0] && a.Workload == b.Workload })
		return found, errors.Join(err, unchecked)
	}
}

// workloadChain goes from the owner to the workloads behind its Service.
func (b *backend) workloadChain() []plan.Object {
	if service := b.services[b.service]; service != nil {
		return append([]plan.Object{b.owner.Object()}, b.index.ChainOf(service)...)
	}
	return []plan.Object{b.owner.Object()}
}

// deployment returns nil if the backend has no Service, or no Deployment behind it.
func (b *backend) deployment() (*appsv1.Deployment, error) { return b.Behind(b.services[b.service]) }

func (b *backend) chain() []plan.Object {
	chain := []plan.Object{b.owner.Object()}
	if b.service.Name != "" {
		chain = append(chain, plan.Object{Kind: "Service", Namespace: b.service.Namespace, Name: b.service.Name})
	}
	d, _ := b.deployment() // The chain only adds to a finding, so it does without what cannot be read.
	if d != nil {
		chain = append(chain, workload.ObjectOf("Deployment", d))
	}
	return chain
}

func (b *backend) affected() string {
	if b.converts() {
		return "every read or write of " + b.owner.Name + " that needs another version than the stored one"
	}
	if b.ignored {
		return "every request that the webhook should see: each goes through unchecked"
	}
	var requests []string
	for _, hook := range b.hooks {
		for _, r := range hook.Rules {
			operations := strings.Trim(fmt.Sprint(r.Operations), "[]")
			requests = append(requests, fmt.Sprintf("%s of %s", operations, strings.Join(r.Resources, " ")))
		}
	}
	return "whoever asks for " + text.Some(slices.Compact(requests)) + ", where the webhook's selectors match"
}

func serviceOf(config admissionv1.WebhookClientConfig) client.ObjectKey {
	ref := ptr.Deref(config.Service, admissionv1.ServiceReference{})
	return client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
}

func admissionBackends(v *access.View) (backends []*backend, _ error) {
	all, err := configurations(v)
	for _, configuration := range all {
		first := len(backends)
		for _, hook := range configuration.Fields.Webhooks {
			service, ignored := serviceOf(hook.ClientConfig), ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore
			i := slices.IndexFunc(backends[first:], func(b *backend) bool { return b.service == service && b.ignored == ignored })
			if i < 0 {
				i = len(backends) - first
				backends = append(backends, &backend{View: v, owner: configuration.Ref, service: service, ignored: ignored})
			}
			b := backends[first+i]
			b.hooks = append(b.hooks, hook)
			b.whole = len(b.hooks) == len(configuration.Fields.Webhooks)
		}
	}
	return backends, err
}

// allBackends adds the conversion webhooks.
func allBackends(v *access.View) ([]*backend, error) {
	backends, admissionErr := admissionBackends(v)
	definitions, err := access.Definitions(v)
	for _, d := range definitions {
		hook := d.Fields.Spec.Conversion.Webhook
		// With one version there is nothing to convert.
		if hook != nil && len(d.Fields.Spec.Versions) > 1 {
			hooks := []admissionv1.ValidatingWebhook{{Name: d.Name, ClientConfig: hook.ClientConfig}}
			backends = append(backends, &backend{View: v, owner: d.Ref, service: serviceOf(hook.ClientConfig), hooks: hooks})
		}
	}
	return backends, errors.Join(admissionErr, err)
}
