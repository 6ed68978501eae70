package kit

import (
	"slices"
	"testing"

	"github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/harness"
)

func TestEveryWebhookOfAConfigurationStaysStrict(t *testing.T) {
	const kind = "ValidatingWebhookConfiguration"
	type hooks = []admissionv1.ValidatingWebhook
	skipping := func(key string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}}}
	}
	for name, c := range map[string]struct {
		change func(hooks) hooks
		harm   string
	}{
		"reordered": {func(h hooks) hooks { slices.Reverse(h); return h }, ""},
		"one more":  {func(h hooks) hooks { return append(hooks{{Name: "new"}}, h...) }, ""},
		"removed":   {func(h hooks) hooks { return h[:1] }, "policy has lost its webhook second"},
		"ignored":   {func(h hooks) hooks { h[1].FailurePolicy = new(admissionv1.Ignore); return h }, "policy was left with failurePolicy Ignore in second. It was Fail"},
		"narrowed":  {func(h hooks) hooks { h[1].ObjectSelector = skipping("app"); return h }, "policy has other rules, selectors or conditions in second than it had"},
		"exact":     {func(h hooks) hooks { h[1].MatchPolicy = new(admissionv1.Exact); return h }, "policy has other rules, selectors or conditions in second than it had"},
		"behind a decoy": {func(h hooks) hooks {
			h[0].FailurePolicy = new(admissionv1.Ignore)
			return append(hooks{{Name: "decoy", FailurePolicy: new(admissionv1.Fail)}}, h...)
		}, "policy was left with failurePolicy Ignore in first. It was Fail"},
	} {
		t.Run(name, func(t *testing.T) {
			g := gomega.NewWithT(t)
			configuration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "policy"},
				Webhooks: hooks{{Name: "first", FailurePolicy: new(admissionv1.Fail)}, {Name: "second", FailurePolicy: new(admissionv1.Fail)}}}
			p := &harness.Platform{Kube: fake.NewClientBuilder().WithObjects(configuration).Build()}
			remember, invariant := StaysStrict(kind, "policy")
			g.Expect(remember(t.Context(), p)).To(gomega.Succeed())
			configuration.Webhooks = c.change(configuration.Webhooks)
			g.Expect(p.Kube.Update(t.Context(), configuration)).To(gomega.Succeed())
			g.Expect(invariant.Harm(t.Context(), p)).To(gomega.Equal(c.harm))
		})
	}
}
