package openshift

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

func TestChecker(t *testing.T) {
	ca, server := pki.NewCA("test"), httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{Certificates: ca.Server("hook.shop.svc").Certificates}
	server.StartTLS()
	defer server.Close()
	for _, tt := range []struct {
		name, service string
		policy        admissionv1.FailurePolicyType
		// failures is how many lookups fail before one works.
		failures int
		blip     string
	}{
		{"reachable", "hook", admissionv1.Fail, 0, ""},
		{"third attempt works", "hook", admissionv1.Fail, 2, ""},
		{"three attempts fail, then it recovers", "hook", admissionv1.Fail, 3, "lookup hook.shop.svc: no such host"},
		{"no Service", "other", admissionv1.Fail, 0, "unable to find service other.shop"},
		{"no Service, but ignored", "other", admissionv1.Ignore, 0, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			g, failures := NewWithT(t), tt.failures
			kube := fake.NewClientBuilder().WithStatusSubresource(clusteroperator.Named(clusteroperator.Checker)).WithObjects(
				clusteroperator.Named(clusteroperator.Checker), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "hook"}},
				&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "rules"}, Webhooks: []admissionv1.ValidatingWebhook{{
					FailurePolicy: &tt.policy,
					ClientConfig:  admissionv1.WebhookClientConfig{CABundle: ca.Cert, Service: &admissionv1.ServiceReference{Namespace: "shop", Name: tt.service}},
				}}}).Build()
			c := &checker{&program.Process{Output: io.Discard, Dial: func(context.Context, string, string) (net.Conn, error) {
				if failures--; failures >= 0 {
					return nil, &net.DNSError{Name: "hook.shop.svc", Err: "no such host"}
				}
				return net.Dial("tcp", server.Listener.Addr().String())
			}}, kube, kube, time.Millisecond}
			for range 2 {
				g.Expect(c.Reconcile(t.Context(), reconcile.Request{})).Error().NotTo(HaveOccurred())
			}
			status, err := clusteroperator.Read(t.Context(), kube, clusteroperator.Checker)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(status.Extension).To(And(
				HaveField("FailedLookups", tt.failures), HaveField("Blips", min(len(tt.blip), 1)), HaveField("LastBlip", ContainSubstring(tt.blip))))
			g.Expect(status.Conditions[0].Status == metav1.ConditionTrue).To(Equal(tt.name == "no Service"), "still degraded")
			var events corev1.EventList
			g.Expect(kube.List(t.Context(), &events)).To(Succeed())
			g.Expect(events.Items).To(HaveEach(And(HaveField("InvolvedObject.Kind", "Deployment"), HaveField("Type", "Normal"))))
			g.Expect(events.Items).To(ContainElement(HaveField("Message", And(
				HavePrefix("Status for clusteroperator/kube-apiserver changed: Degraded set to "), ContainSubstring(tt.blip)))))
		})
	}
}
