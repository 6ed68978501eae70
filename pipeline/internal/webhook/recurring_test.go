package webhook

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

const (
	backendManifests = `{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[2]d, template: {metadata: {labels: {app: %[1]s}}}}}
---
`
	sturdyBudget = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: sturdy}, spec: {selector: {matchLabels: {app: sturdy}}}}
---
`
	configurationManifest = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- {name: pods.rules.example, clientConfig: {service: {name: sturdy}}}
- {name: alerts.example, clientConfig: {service: {name: fragile}}}
- {name: rules.example, clientConfig: {service: {name: fragile}}}
`
)

func TestAComplaintLeadsToTheBackendOfTheWebhookThatItNames(t *testing.T) {
	release := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "release"},
		Data: map[string]string{"all": fmt.Sprintf(backendManifests, "sturdy", 2) + sturdyBudget + fmt.Sprintf(backendManifests, "fragile", 1) + configurationManifest}}
	for hook, found := range map[string]bool{"alerts.example": true, "rules.example": true, "pods.rules.example": false} {
		t.Run(hook, func(t *testing.T) {
			g := NewWithT(t)
			complaint := corev1.Event{Message: "ValidatingAdmissionWebhookConfigurationDegraded: " + hook + ": dial tcp: no such host"}
			b := backend{
				inspection: &inspection{kube: fake.NewClientBuilder().WithObjects(release.DeepCopy()).Build(),
					complaints: func() ([]corev1.Event, error) { return []corev1.Event{complaint}, nil }},
				owner:   access.Ref{Kind: "ValidatingWebhookConfiguration", Name: "policy"},
				service: client.ObjectKey{Namespace: "team", Name: "fragile"},
				hooks:   []admissionv1.ValidatingWebhook{{Name: "alerts.example"}, {Name: "rules.example"}},
			}
			diagnosis, err := b.diagnoseRecurring(t.Context())
			g.Expect(err).NotTo(HaveOccurred())
			if found {
				g.Expect(diagnosis.Findings).To(HaveExactElements(HaveField("Cause", format.WebhookBackendFragile)))
				g.Expect(diagnosis.Steps[0].Action.Action).To(HaveField("To", And(
					Not(ContainSubstring("replicas: 1")), ContainSubstring("kind: PodDisruptionBudget\nmetadata:\n  name: fragile"))))
			} else {
				g.Expect(diagnosis).To(BeNil())
			}
		})
	}
}
