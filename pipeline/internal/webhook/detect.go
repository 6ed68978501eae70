// Package webhook finds admission and conversion webhooks that must not fail and cannot be reached, and those that hold up leader election.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// configurationFields are common to both kinds of configuration.
type configurationFields struct {
	Webhooks []admissionv1.ValidatingWebhook
}

type configuration = access.Custom[configurationFields]

// inspection is what the backends of one look share.
type inspection struct {
	*access.View
	kube client.Client
	// complaints are the events in which a cluster operator went Degraded. They outlast the blip.
	complaints func() ([]corev1.Event, error)
	refusals   func() ([]string, error)
	calls      func() (map[string]access.Calls, error)
}

// backend is one Service or URL, and the webhooks of one object that fail without it.
type backend struct {
	*inspection
	// owner is a webhook configuration, or a CustomResourceDefinition.
	owner access.Ref
	// service is empty for a URL.
	service client.ObjectKey
	hooks   []admissionv1.ValidatingWebhook
	// whole is true if the owner has no other webhook.
	whole bool
}

func (b *backend) converts() bool { return b.owner.Kind == "CustomResourceDefinition" }

func (b *backend) names() (names []string) {
	for _, hook := range b.hooks {
		names = append(names, hook.Name)
	}
	return names
}

// Detect leaves alone a webhook that is set to Ignore, unless waiting for it has cost the control plane its leases.
func Detect(ctx context.Context, v *access.View) (diagnoses []plan.Diagnosis, err error) {
	in := &inspection{View: v}
	if in.kube, err = v.Cluster(); err != nil {
		return nil, err
	}
	in.complaints = access.Once(v, func(c client.Client) ([]corev1.Event, error) {
		return events(ctx, c, "involvedObject.kind", "ClusterOperator")
	})
	in.refusals = access.Once(v, func(c client.Client) ([]string, error) { return refusals(ctx, v, c) })
	in.calls = sync.OnceValues(func() (map[string]access.Calls, error) { return v.WebhookCalls(ctx) })
	mutating, mutatingErr := access.ListCustom[configurationFields](ctx, in.kube, admissionv1.GroupName, "MutatingWebhookConfiguration")
	validating, validatingErr := access.ListCustom[configurationFields](ctx, in.kube, admissionv1.GroupName, "ValidatingWebhookConfiguration")
	configurations := slices.Concat(mutating, validating)
	converting, conversionErr := in.conversionBackends(ctx)
	// This comes first: no other repair works without the controllers.
	diagnoses, starvedErr := in.diagnoseStarved(ctx, configurations)
	errs := []error{mutatingErr, validatingErr, conversionErr, starvedErr}
	for _, b := range slices.Concat(in.admissionBackends(configurations), converting) {
		// A backend that comes and goes with upgrades can look dead, or even uninstalled, at any one moment.
		diagnosis, recurringErr := b.diagnoseRecurring(ctx)
		if err = nil; diagnosis == nil {
			diagnosis, err = b.diagnoseDead(ctx)
		}
		if errs = append(errs, recurringErr, err); diagnosis != nil && err == nil {
			diagnoses = append(diagnoses, diagnosis.Affecting(b.affected()))
		}
	}
	return diagnoses, errors.Join(errs...)
}

func (b *backend) affected() string {
	if b.converts() {
		return "every read or write of " + b.owner.Name + " that needs another version than the stored one"
	}
	var requests []string
	for _, hook := range b.hooks {
		for _, rule := range hook.Rules {
			requests = append(requests, fmt.Sprintf("%s of %s", strings.Trim(fmt.Sprint(rule.Operations), "[]"), strings.Join(rule.Resources, " ")))
		}
	}
	return "whoever asks for " + text.Some(slices.Compact(requests)) + ", where the webhook's selectors match"
}

func serviceOf(config admissionv1.WebhookClientConfig) client.ObjectKey {
	ref := ptr.Deref(config.Service, admissionv1.ServiceReference{})
	return client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
}

func (in *inspection) admissionBackends(configurations []configuration) (backends []*backend) {
	for _, configuration := range configurations {
		byService := map[client.ObjectKey]*backend{}
		for _, hook := range configuration.Fields.Webhooks {
			if ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore {
				continue
			}
			key := serviceOf(hook.ClientConfig)
			if byService[key] == nil {
				byService[key] = &backend{inspection: in, owner: configuration.Ref, service: key}
				backends = append(backends, byService[key])
			}
			b := byService[key]
			b.hooks = append(b.hooks, hook)
			b.whole = len(b.hooks) == len(configuration.Fields.Webhooks)
		}
	}
	return backends
}

// conversionBackends takes small pages, since each definition comes with its whole schema.
func (in *inspection) conversionBackends(ctx context.Context) (backends []*backend, err error) {
	definitions, err := access.ListCustom[struct {
		Spec struct {
			Conversion struct {
				Webhook *struct {
					ClientConfig admissionv1.WebhookClientConfig
				}
			}
			Versions []struct{ Name string }
		}
	}](ctx, in.kube, "apiextensions.k8s.io", "CustomResourceDefinition", client.Limit(25))
	for _, d := range definitions {
		// With one version there is nothing to convert.
		if hook := d.Fields.Spec.Conversion.Webhook; hook != nil && len(d.Fields.Spec.Versions) > 1 {
			backends = append(backends, &backend{inspection: in, owner: d.Ref, service: serviceOf(hook.ClientConfig), hooks: []admissionv1.ValidatingWebhook{{Name: d.Name}}})
		}
	}
	return backends, err
}
