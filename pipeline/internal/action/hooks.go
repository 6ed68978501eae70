package action

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// ConfigurationFields are common to both kinds of webhook configuration.
type ConfigurationFields struct {
	Metadata metav1.ObjectMeta
	Webhooks []admissionv1.ValidatingWebhook
}

// Configuration is a mutating or a validating webhook configuration.
type Configuration = access.Custom[ConfigurationFields]

// ListConfigurations lists both kinds.
func ListConfigurations(ctx context.Context, c client.Client) ([]Configuration, error) {
	mutating, mutatingErr := access.ListCustom[ConfigurationFields](ctx, c, admissionv1.GroupName, "MutatingWebhookConfiguration")
	validating, validatingErr := access.ListCustom[ConfigurationFields](ctx, c, admissionv1.GroupName, "ValidatingWebhookConfiguration")
	return slices.Concat(mutating, validating), errors.Join(mutatingErr, validatingErr)
}

// configuration is a webhook configuration as it is now. It has no webhooks if it is gone.
type configuration struct {
	object *unstructured.Unstructured
	ConfigurationFields
}

func readConfiguration(ctx context.Context, s *access.Systems, ref access.Ref) (c configuration, err error) {
	c.object, err = read(ctx, s, ref)
	if c.object != nil {
		err = manifest.Convert(c.object, &c.ConfigurationFields)
	}
	return c, err
}

func (c configuration) patch(ctx context.Context, s *access.Systems, p configurationPatch) Apply {
	return saving(c.object, func() error {
		return s.Kube.Patch(ctx, c.object, client.RawPatch(types.StrategicMergePatchType, p.json()))
	})
}

// configurationPatch is a strategic merge patch, in which webhooks and their conditions are merged by name.
type configurationPatch struct {
	Metadata struct {
		// Annotations has nil for an annotation that is to be removed.
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata,omitzero"`
	Webhooks []hookPatch `json:"webhooks"`
}

type hookPatch struct {
	Name            string                           `json:"name"`
	FailurePolicy   admissionv1.FailurePolicyType    `json:"failurePolicy,omitempty"`
	ClientConfig    *admissionv1.WebhookClientConfig `json:"clientConfig,omitempty"`
	MatchConditions []admissionv1.MatchCondition     `json:"matchConditions,omitempty"`
}

func (p configurationPatch) json() []byte {
	data, _ := json.Marshal(p) // It has only strings and bytes.
	return data
}

func (p configurationPatch) commands(s *access.Systems, ref access.Ref) []string {
	return []string{s.Kubectl("patch", strings.ToLower(ref.Kind), ref.Name, "-p", string(p.json()))}
}

// ignoredHooks is the annotation that names the webhooks that heal holds at Ignore. It outlasts a lost journal.
const ignoredHooks = "relapse/set-to-ignore"

// SetPolicy sets the failurePolicy of some webhooks. Ignore is not needed once their Service answers.
type SetPolicy struct {
	Configuration access.Ref                    `json:"configuration"`
	Hooks         []string                      `json:"hooks"`
	Service       Key                           `json:"service"`
	To            admissionv1.FailurePolicyType `json:"to"`
}

func (a SetPolicy) disrupts() bool { return a.To == admissionv1.Ignore }

// differing leaves out a webhook that is gone, which a patch would add again.
func (a SetPolicy) differing(hooks []admissionv1.ValidatingWebhook) (names []string) {
	for _, hook := range hooks {
		if slices.Contains(a.Hooks, hook.Name) && ptr.Deref(hook.FailurePolicy, admissionv1.Fail) != a.To {
			names = append(names, hook.Name)
		}
	}
	return names
}

func (a SetPolicy) patch(names []string) (p configurationPatch) {
	for _, name := range names {
		p.Webhooks = append(p.Webhooks, hookPatch{Name: name, FailurePolicy: a.To})
	}
	return p
}

func (a SetPolicy) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	now, err := readConfiguration(ctx, s, a.Configuration)
	p := a.patch(a.differing(now.Webhooks))
	if err != nil || len(p.Webhooks) == 0 {
		return nil, err
	}
	p.Metadata.Annotations = map[string]*string{ignoredHooks: nil}
	if a.To == admissionv1.Fail {
		return now.patch(ctx, s, p), nil
	}
	p.Metadata.Annotations[ignoredHooks] = new(strings.Join(a.Hooks, ","))
	serves, err := access.Serves(ctx, s.Kube, client.ObjectKey(a.Service))
	return onlyIf(!serves, now.patch(ctx, s, p)), err
}

func (a SetPolicy) Commands(s *access.Systems) []string {
	return a.patch(a.Hooks).commands(s, a.Configuration)
}

// Hook names one webhook of a configuration.
type Hook struct {
	Configuration access.Ref `json:"configuration"`
	Name          string     `json:"name"`
}

// prepare returns the webhook as it is, and the change that patches it.
func (h Hook) prepare(ctx context.Context, s *access.Systems, p configurationPatch) (*admissionv1.ValidatingWebhook, Apply, error) {
	now, err := readConfiguration(ctx, s, h.Configuration)
	if err != nil {
		return nil, nil, err
	}
	for _, hook := range now.Webhooks {
		if hook.Name == h.Name {
			return &hook, now.patch(ctx, s, p), nil
		}
	}
	return nil, nil, Changed("webhook " + h.Name + " is gone")
}

// SetCABundle replaces a webhook's caBundle, if it is still From.
type SetCABundle struct {
	Hook Hook   `json:"hook"`
	From []byte `json:"from"`
	To   []byte `json:"to"`
}

func (a SetCABundle) patch() configurationPatch {
	return configurationPatch{Webhooks: []hookPatch{{Name: a.Hook.Name, ClientConfig: &admissionv1.WebhookClientConfig{CABundle: a.To}}}}
}

func (a SetCABundle) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	hook, set, err := a.Hook.prepare(ctx, s, a.patch())
	if err != nil || bytes.Equal(hook.ClientConfig.CABundle, a.To) {
		return nil, err
	}
	if !bytes.Equal(hook.ClientConfig.CABundle, a.From) {
		return nil, Changed("webhook " + a.Hook.Name + " has been given another caBundle")
	}
	return set, nil
}

func (a SetCABundle) Commands(s *access.Systems) []string {
	return a.patch().commands(s, a.Hook.Configuration)
}

// ExemptLeases keeps Leases from a webhook, while one of the control plane's leases is not renewed. It needs Kubernetes 1.28.
type ExemptLeases struct {
	disruptive
	Hook Hook `json:"hook"`
}

var notLeases = admissionv1.MatchCondition{
	Name:       "not-leases",
	Expression: `!(request.resource.group == "coordination.k8s.io" && request.resource.resource == "leases")`,
}

func (a ExemptLeases) patch() configurationPatch {
	return configurationPatch{Webhooks: []hookPatch{{Name: a.Hook.Name, MatchConditions: []admissionv1.MatchCondition{notLeases}}}}
}

func (a ExemptLeases) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	hook, exempt, err := a.Hook.prepare(ctx, s, a.patch())
	if err != nil || slices.Contains(hook.MatchConditions, notLeases) {
		return nil, err
	}
	lapsed, err := s.Lapsed(ctx)
	return onlyIf(len(lapsed) > 0, exempt), err
}

func (a ExemptLeases) Commands(s *access.Systems) []string {
	return a.patch().commands(s, a.Hook.Configuration)
}
