package webhook

import (
	"crypto/x509"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
)

func TestAnExpiredAuthorityLastsUntilItsSecretIsDeleted(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	expired := pki.NewExpiringCA("old", time.Now().Add(-time.Hour))
	asks := map[string]string{"cert-manager.io/inject-ca-from-secret": "certs/ca"}
	kube := fake.NewSimpleClientset(
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "certs", Name: "ca"},
			Data:       map[string][]byte{corev1.TLSCertKey: expired.Cert, corev1.TLSPrivateKeyKey: expired.Key},
		},
		&admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "certs", Annotations: asks}, Webhooks: []admissionv1.ValidatingWebhook{{}},
		})
	i := &issuer{kube: kube, namespace: "certs", secret: "ca", hosts: []string{"hook.certs.svc"}}
	g.Expect(i.sync(ctx)).To(MatchError(errExpired))
	g.Expect(i.certificate(nil)).Error().To(HaveOccurred())

	g.Expect(kube.CoreV1().Secrets("certs").Delete(ctx, "ca", metav1.DeleteOptions{})).To(Succeed())
	g.Expect(i.sync(ctx)).To(Succeed())
	configuration, err := kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, "certs", metav1.GetOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	trust := x509.VerifyOptions{DNSName: "hook.certs.svc", Roots: x509.NewCertPool()}
	trust.Roots.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	g.Expect(i.serving.Load().Leaf.Verify(trust)).Error().NotTo(HaveOccurred())
}
