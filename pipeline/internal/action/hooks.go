package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Hook names one webhook of a configuration.
type Hook struct {
	Configuration access.Ref `json:"configuration"`
	Name          string     `json:"name"`
}

// hookChange is the fields of a strategic merge patch for one webhook.
type hookChange struct {
	Name            string                           `json:"name"`
	ClientConfig    *admissionv1.WebhookClientConfig `json:"clientConfig,omitempty"`
	MatchConditions []admissionv1.MatchCondition     `json:"matchConditions,omitempty"`
}

func (c hookChange) patch() string {
	data, _ := json.Marshal(c)
	return `{"webhooks":[` + string(data) + `]}`
}

func (h Hook) read(ctx context.Context, s *access.Systems) (hook admissionv1.ValidatingWebhook, err error) {
	var configuration struct {
		Webhooks []admissionv1.ValidatingWebhook
	}
	_, obj, err := read(ctx, s, h.Configuration)
	if obj != nil {
		err = manifest.Convert(obj, &configuration)
	}
	i := slices.IndexFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == h.Name })
	if err != nil || i < 0 {
		return hook, cmp.Or[error](err, Changed("webhook "+h.Name+" is gone"))
	}
	return configuration.Webhooks[i], nil
}

func (h Hook) change(ctx context.Context, s *access.Systems, save Save, change hookChange) error {
	c, obj, err := read(ctx, s, h.Configuration)
	if obj != nil {
		err = keep(c, save, obj)
	}
	if obj == nil || err != nil {
		return err
	}
	return c.Patch(ctx, obj, client.RawPatch(types.StrategicMergePatchType, []byte(change.patch())))
}

func (h Hook) commands(s *access.Systems, change hookChange) []string {
	return []string{s.Kubectl("patch", strings.ToLower(h.Configuration.Kind), h.Configuration.Name, "-p", change.patch())}
}

// SetCABundle replaces a webhook's caBundle, if it is still From.
type SetCABundle struct {
	Hook Hook   `json:"hook"`
	From []byte `json:"from"`
	To   []byte `json:"to"`
}

func (a SetCABundle) fields() hookChange {
	return hookChange{Name: a.Hook.Name, ClientConfig: &admissionv1.WebhookClientConfig{CABundle: a.To}}
}

func (a SetCABundle) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	switch hook, err := a.Hook.read(ctx, s); {
	case err != nil || bytes.Equal(hook.ClientConfig.CABundle, a.To):
		return false, err
	case !bytes.Equal(hook.ClientConfig.CABundle, a.From):
		return false, Changed("webhook " + a.Hook.Name + " has been given another caBundle")
	}
	return true, nil
}

func (a SetCABundle) Do(ctx context.Context, s *access.Systems, save Save) error {
	return a.Hook.change(ctx, s, save, a.fields())
}

func (a SetCABundle) Commands(s *access.Systems) []string { return a.Hook.commands(s, a.fields()) }

// ExemptLeases keeps Leases from a webhook. It needs Kubernetes 1.28.
type ExemptLeases struct {
	Hook Hook `json:"hook"`
}

var notLeases = admissionv1.MatchCondition{Name: "not-leases", Expression: `!(request.resource.group == "coordination.k8s.io" && request.resource.resource == "leases")`}

func (a ExemptLeases) fields() hookChange {
	return hookChange{Name: a.Hook.Name, MatchConditions: []admissionv1.MatchCondition{notLeases}}
}

func (a ExemptLeases) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	hook, err := a.Hook.read(ctx, s)
	return !slices.Contains(hook.MatchConditions, notLeases), err
}

func (a ExemptLeases) Do(ctx context.Context, s *access.Systems, save Save) error {
	return a.Hook.change(ctx, s, save, a.fields())
}

func (a ExemptLeases) Commands(s *access.Systems) []string { return a.Hook.commands(s, a.fields()) }

// AwaitLeaders waits until controller-manager and the scheduler renew their leases.
type AwaitLeaders struct{ wait }

func (AwaitLeaders) Met(ctx context.Context, s *access.Systems) error {
	c, err := s.Kube()
	if err != nil {
		return err
	}
	lapsed, err := access.Lapsed(ctx, c)
	if len(lapsed) > 0 {
		return fmt.Errorf("nobody renews lease %s", lapsed[0].Name)
	}
	return err
}
