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

// webhooksOf returns no webhooks for a configuration that is gone.
func webhooksOf(ctx context.Context, s *access.Systems, ref access.Ref) ([]admissionv1.ValidatingWebhook, error) {
	_, obj, err := read(ctx, s, ref)
	if obj == nil {
		return nil, err
	}
	var fields ConfigurationFields
	err = manifest.Convert(obj, &fields)
	return fields.Webhooks, err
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

func (p configurationPatch) send(ctx context.Context, s *access.Systems, save Save, ref access.Ref) error {
	c, obj, err := read(ctx, s, ref)
	if obj == nil {
		return err
	}
	if err := keep(c, save, obj); err != nil {
		return err
	}
	return c.Patch(ctx, obj, client.RawPatch(types.StrategicMergePatchType, p.json()))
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

func (a SetPolicy) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	hooks, err := webhooksOf(ctx, s, a.Configuration)
	if err != nil || len(a.differing(hooks)) == 0 {
		return false, err
	}
	if a.To == admissionv1.Fail {
		return true, nil
	}
	c, err := s.Kube()
	if err != nil {
		return false, err
	}
	serves, err := access.Serves(ctx, c, client.ObjectKey(a.Service))
	if err != nil {
		return false, err
	}
	return !serves, nil
}

func (a SetPolicy) Do(ctx context.Context, s *access.Systems, save Save) error {
	hooks, err := webhooksOf(ctx, s, a.Configuration)
	names := a.differing(hooks)
	if err != nil || len(names) == 0 {
		return err
	}
	p := a.patch(names)
	p.Metadata.Annotations = map[string]*string{ignoredHooks: nil}
	if a.To == admissionv1.Ignore {
		p.Metadata.Annotations[ignoredHooks] = new(strings.Join(a.Hooks, ","))
	}
	return p.send(ctx, s, save, a.Configuration)
}

func (a SetPolicy) Commands(s *access.Systems) []string {
	return a.patch(a.Hooks).commands(s, a.Configuration)
}

// Hook names one webhook of a configuration.
type Hook struct {
	Configuration access.Ref `json:"configuration"`
	Name          string     `json:"name"`
}

func (h Hook) read(ctx context.Context, s *access.Systems) (*admissionv1.ValidatingWebhook, error) {
	hooks, err := webhooksOf(ctx, s, h.Configuration)
	if err != nil {
		return nil, err
	}
	for _, hook := range hooks {
		if hook.Name == h.Name {
			return &hook, nil
		}
	}
	return nil, Changed("webhook " + h.Name + " is gone")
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

func (a SetCABundle) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	hook, err := a.Hook.read(ctx, s)
	switch {
	case err != nil:
		return false, err
	case bytes.Equal(hook.ClientConfig.CABundle, a.To):
		return false, nil
	case !bytes.Equal(hook.ClientConfig.CABundle, a.From):
		return false, Changed("webhook " + a.Hook.Name + " has been given another caBundle")
	}
	return true, nil
}

func (a SetCABundle) Do(ctx context.Context, s *access.Systems, save Save) error {
	return a.patch().send(ctx, s, save, a.Hook.Configuration)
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

func (a ExemptLeases) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	hook, err := a.Hook.read(ctx, s)
	if err != nil || slices.Contains(hook.MatchConditions, notLeases) {
		return false, err
	}
	c, err := s.Kube()
	if err != nil {
		return false, err
	}
	lapsed, err := access.Lapsed(ctx, c)
	return len(lapsed) > 0, err
}

func (a ExemptLeases) Do(ctx context.Context, s *access.Systems, save Save) error {
	return a.patch().send(ctx, s, save, a.Hook.Configuration)
}

func (a ExemptLeases) Commands(s *access.Systems) []string {
	return a.patch().commands(s, a.Hook.Configuration)
}
