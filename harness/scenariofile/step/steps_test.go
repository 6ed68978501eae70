package step

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// perform compiles a step and does it on a platform that has one worker.
func perform(source string, cluster client.WithWatch) error {
	return performUntil(context.Background(), source, cluster)
}

func performUntil(ctx context.Context, source string, cluster client.WithWatch) error {
	var s Step
	if err := strictyaml.Decode("s.yaml", []byte(source), &s); err != nil {
		return err
	}
	c := &Compiler{Needs: harness.Needs{Workers: 1}}
	act := c.Step(s)
	if c.Err != nil {
		return c.Err
	}
	return act.Quiet()(ctx, &harness.Platform{Kube: cluster, Workers: []string{"worker-0"}})
}

func TestAFailureInOtherWordsKeepsItsCause(t *testing.T) {
	unavailable := func(context.Context, *harness.Platform) (string, error) {
		return "", apierrors.NewServiceUnavailable("starting")
	}
	_, err := Step{FailsWith: []string{"denied"}}.expect(unavailable)(t.Context(), nil)
	NewWithT(t).Expect(err).To(And(MatchError(ContainSubstring(`does not have "denied"`)), Satisfy(apierrors.IsServiceUnavailable)))
}

func TestAnAuthorityCanExpireBeforeItsCertificate(t *testing.T) {
	g := NewWithT(t)
	hook := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "policy"}, Webhooks: []admissionv1.ValidatingWebhook{{Name: "a"}, {Name: "b"}},
	}
	cluster := fake.NewClientBuilder().WithObjects(hook).Build()
	const source = "certificate: {secret: a/tls, caExpires: -1h, expires: 2h, trustedBy: {kind: ValidatingWebhookConfiguration}}"
	g.Expect(perform(source, cluster)).To(Succeed())

	var secret corev1.Secret
	g.Expect(cluster.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "tls"}, &secret)).To(Succeed())
	expiresIn := func(d time.Duration) OmegaMatcher {
		return HaveExactElements(HaveField("NotAfter", BeTemporally("~", time.Now().Add(d), 10*time.Minute)))
	}
	g.Expect(certutil.ParseCertsPEM(secret.Data["ca.crt"])).To(expiresIn(-time.Hour))
	g.Expect(certutil.ParseCertsPEM(secret.Data["tls.crt"])).To(expiresIn(2 * time.Hour))
	g.Expect(cluster.Get(t.Context(), client.ObjectKeyFromObject(hook), hook)).To(Succeed())
	g.Expect(hook.Webhooks).To(HaveEach(HaveField("ClientConfig.CABundle", secret.Data["ca.crt"])))
}

func TestADrainTriesEveryPodButADaemonSetsAndOnlyWhileCordoned(t *testing.T) {
	g := NewWithT(t)
	pod := func(name, node, ownerKind string) *corev1.Pod {
		owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: ownerKind, Name: name, Controller: new(true)}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
			Spec:       corev1.PodSpec{NodeName: node},
		}
	}
	var asked []string
	refuse := func(_ context.Context, _ client.Client, _ string, obj, _ client.Object, _ ...client.SubResourceCreateOption) error {
		asked = append(asked, obj.GetName())
		return apierrors.NewTooManyRequests("over budget", 0)
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-0"}}
	cluster := fake.NewClientBuilder().
		WithObjects(node, pod("agent", "worker-0", "DaemonSet"), pod("db", "worker-0", "StatefulSet")).
		WithObjects(pod("web", "worker-0", "ReplicaSet"), pod("elsewhere", "worker-1", "ReplicaSet")).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(obj client.Object) []string { return []string{obj.(*corev1.Pod).Spec.NodeName} }).
		WithInterceptorFuncs(interceptor.Funcs{SubResourceCreate: refuse}).Build()

	g.Expect(perform("drain: {}", cluster)).To(Succeed())
	g.Expect(asked).To(BeEmpty())
	g.Expect(perform("patch: {kind: Node, with: 'spec: {unschedulable: true}'}", cluster)).To(Succeed())
	g.Expect(perform("drain: {}", cluster)).To(MatchError("evict pod shop/db: over budget"))
	g.Expect(asked).To(Equal([]string{"db", "web"}))
}

func TestNothingMoreIsTrustedAfterAFailure(t *testing.T) {
	g := NewWithT(t)
	tries := 0
	refuse := func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
		tries++
		return apierrors.NewBadRequest("no")
	}
	hook := func(name string) client.Object {
		return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	cluster := fake.NewClientBuilder().WithObjects(hook("a"), hook("b")).WithInterceptorFuncs(interceptor.Funcs{Patch: refuse}).Build()
	err := perform("certificate: {secret: a/tls, trustedBy: {kind: ValidatingWebhookConfiguration}}", cluster)
	g.Expect(err).To(MatchError("set the caBundle of a: no"))
	g.Expect(tries).To(Equal(1))
}
