package step

import (
	"context"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Backend is a server behind TLS: a Deployment, a Service on port 443 and a Secret with its certificate, all of one name.
type Backend struct {
	// Name is NAMESPACE/NAME. The namespace is created if need be.
	Name Key `json:"name"`
	// Image is one that serves TLS on port 8080, with the pair in /etc/webhook/certs.
	Image string `json:"image"`
	// Replicas is 1 by default.
	Replicas int `json:"replicas,omitempty"`
	// Template is a merge patch for the pod template, as text. The container is named main.
	Template string `json:"template,omitempty"`
	// TrustedBy gets the server's authority as its caBundle, as for certificate. It must exist already.
	TrustedBy *Objects `json:"trustedBy,omitempty"`
}

// Webhook is an admission webhook with its backend.
type Webhook struct {
	// Configuration is the name of the webhook configuration.
	Configuration string `json:"configuration"`
	// Mutating makes it a MutatingWebhookConfiguration, in place of a validating one.
	Mutating bool `json:"mutating,omitempty"`
	// Backend is the server that it calls.
	Backend Backend `json:"backend"`
	// With is the configuration's one webhook, as text. It needs name and rules. The rest is filled in, with failurePolicy Fail.
	With string `json:"with"`
}

func init() {
	declare(definition[Backend]{
		key: "backend", group: kubernetes,
		doc:     "Creates a TLS server, such as a conversion webhook or an aggregated API, and waits until it is ready.",
		example: "backend: {name: monitoring/metrics-server, image: 'relapse.invalid/extension-apiserver:v1'}",
		compile: func(c *Compiler, s Step, b Backend) Action { return withoutOutput(c.backend(s.Place, b)) },
	})
	declare(definition[Webhook]{
		key: "webhook", group: kubernetes,
		doc: "Creates a backend, and then an admission webhook that calls and trusts it.",
		example: `webhook:
  configuration: policy
  backend: {name: policy/gatekeeper, image: 'relapse.invalid/gatekeeper:v3'}
  with: |
    name: validation.gatekeeper.sh
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`,
		compile: webhook,
	})
}

func (c *Compiler) backend(at strictyaml.Place, b Backend) harness.Step {
	c.Require(at, b.Name != "" && b.Image != "", "a backend needs a name, as NAMESPACE/NAME, and an image")
	w := Workload{Name: b.Name, Image: b.Image, Replicas: b.Replicas, Template: b.Template}
	template := w.podTemplate()
	secret := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: b.Name.Object().Name}}
	template.Spec.Volumes = []corev1.Volume{{Name: "certificate", VolumeSource: secret}}
	ready := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Path: "/health/ready", Port: intstr.FromInt32(programPort)}
	container := &template.Spec.Containers[0]
	container.Ports = []corev1.ContainerPort{{Name: "https", ContainerPort: programPort}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "certificate", MountPath: "/etc/webhook/certs"}}
	container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: ready}, PeriodSeconds: 1, TimeoutSeconds: 5}
	return kit.InOrder(
		ensureNamespace(b.Name.Object().Namespace),
		c.certificate(at, Certificate{Secret: b.Name, TrustedBy: b.TrustedBy}),
		c.applyTyped(at, serviceFor(b.Name, "https", 443)),
		c.workload(at, w, template))
}

func webhook(c *Compiler, s Step, w Webhook) Action {
	key := w.Backend.Name.Object()
	service := &admissionv1.ServiceReference{Namespace: key.Namespace, Name: key.Name}
	// A mutating webhook has every field of a validating one, and the one that it adds is left out while it is unset.
	hook := patched(c, s.Place, admissionv1.MutatingWebhook{
		AdmissionReviewVersions: []string{"v1"},
		SideEffects:             new(admissionv1.SideEffectClassNone),
		FailurePolicy:           new(admissionv1.Fail),
		ClientConfig:            admissionv1.WebhookClientConfig{Service: service},
	}, w.With)
	c.Require(s.Place, w.Configuration != "", "a webhook needs the name of its configuration")
	c.Require(s.Place, hook.Name != "" && len(hook.Rules) > 0, "with must give the webhook's name and rules")
	kind := metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingWebhookConfiguration"}
	if w.Mutating {
		kind.Kind = "MutatingWebhookConfiguration"
	}
	register := func(ctx context.Context, p *harness.Platform) error {
		var secret corev1.Secret
		if err := p.Kube.Get(ctx, key, &secret); err != nil {
			return fmt.Errorf("read the backend's authority: %w", err)
		}
		trusting := hook
		trusting.ClientConfig.CABundle = secret.Data["ca.crt"]
		document, err := json.Marshal(admissionv1.MutatingWebhookConfiguration{
			TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{Name: w.Configuration}, Webhooks: []admissionv1.MutatingWebhook{trusting},
		})
		if err != nil {
			return fmt.Errorf("encode %s: %w", w.Configuration, err)
		}
		return p.Apply(ctx, string(document))
	}
	return withoutOutput(kit.InOrder(c.backend(s.Place, w.Backend), register))
}
