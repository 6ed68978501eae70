// Package webhook finds admission webhooks that must not fail and cannot be reached.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// configurationFields are common to both kinds of configuration.
type configurationFields struct {
	Webhooks []admissionv1.ValidatingWebhook
}

// backend is one Service, and the webhooks of one configuration that fail without it.
type backend struct {
	kube          client.Client
	configuration access.Custom[configurationFields]
	service       client.ObjectKey
	hooks         []admissionv1.ValidatingWebhook
}

// Detect looks at every webhook that is backed by a Service. One that is set to Ignore blocks nobody, and is left alone.
func Detect(ctx context.Context, s *access.Systems) (diagnoses []plan.Diagnosis, err error) {
	kube, err := s.Kube()
	if err != nil {
		return nil, err
	}
	backends, err := listBackends(ctx, kube)
	if err != nil {
		return nil, err
	}
	complaints, err := listComplaints(ctx, kube)
	if err != nil {
		return nil, err
	}
	for _, b := range backends {
		// A backend that comes and goes with upgrades can look dead, or even uninstalled, at any one moment.
		diagnosis, err := b.diagnoseRecurring(ctx, complaints)
		if diagnosis == nil && err == nil {
			diagnosis, err = b.diagnoseDead(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.configuration.GetName(), err)
		}
		if diagnosis != nil {
			diagnoses = append(diagnoses, *diagnosis)
		}
	}
	return diagnoses, nil
}

func listBackends(ctx context.Context, kube client.Client) (backends []*backend, err error) {
	mutating, mutatingErr := access.ListCustom[configurationFields](ctx, kube, admissionv1.GroupName, "MutatingWebhookConfiguration")
	validating, validatingErr := access.ListCustom[configurationFields](ctx, kube, admissionv1.GroupName, "ValidatingWebhookConfiguration")
	for _, configuration := range slices.Concat(mutating, validating) {
		byService := map[client.ObjectKey]*backend{}
		for _, hook := range configuration.Fields.Webhooks {
			ref := hook.ClientConfig.Service
			if ref == nil || ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore {
				continue
			}
			key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
			if byService[key] == nil {
				byService[key] = &backend{kube: kube, configuration: configuration, service: key}
				backends = append(backends, byService[key])
			}
			byService[key].hooks = append(byService[key].hooks, hook)
		}
	}
	return backends, errors.Join(mutatingErr, validatingErr)
}
