package operators

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

func custom(g Gomega, manifest string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	g.Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed())
	return object
}

func TestTheMirrorHoldsSecretsThatItDoesNotCopy(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	source := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "login", Annotations: map[string]string{mirrorTo: "b"}},
		Data:       map[string][]byte{"password": []byte("one")},
	}
	other := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "c", Name: "big"}, Data: map[string][]byte{"x": make([]byte, 5000)}}
	c := fake.NewClientBuilder().WithObjects(source, other).Build()
	var held int64
	m := &mirror{scale: 10, hold: func(bytes int64) { held = bytes }}

	g.Expect(m.reconcile(ctx, c)).To(Succeed())
	g.Expect(held).To(BeNumerically("~", 52000, 2000))
	var copies corev1.SecretList
	g.Expect(c.List(ctx, &copies, client.InNamespace("b"))).To(Succeed())
	g.Expect(copies.Items).To(ConsistOf(HaveField("Data", source.Data)))
}

func TestOLMRevertsTheDeploymentAndFollowsTheSubscription(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	const api = "apiVersion: operators.coreos.com/v1alpha1, "
	subscribed := custom(g, "{"+api+"kind: Subscription, metadata: {namespace: a, name: op}, spec: {startingCSV: op.v1}}")
	version := custom(g, "{"+api+`kind: ClusterServiceVersion, metadata: {namespace: a, name: op.v1}, spec: {install: {spec: {deployments:
		[{name: op, spec: {template: {spec: {containers: [{name: c, resources: {limits: {memory: 1Mi}}}]}}}}]}}}}`)
	c := fake.NewClientBuilder().WithObjects(subscribed, version).Build()
	var deployment appsv1.Deployment
	limit := func() string {
		g.Expect(reconcileSubscriptions(ctx, c)).To(Succeed())
		g.Expect(c.Get(ctx, client.ObjectKey{Namespace: "a", Name: "op"}, &deployment)).To(Succeed())
		return deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory().String()
	}
	g.Expect(limit()).To(Equal("1Mi"))

	deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("2Mi")
	g.Expect(c.Update(ctx, &deployment)).To(Succeed())
	g.Expect(limit()).To(Equal("1Mi"))

	g.Expect(unstructured.SetNestedField(subscribed.Object, "3Mi", "spec", "config", "resources", "limits", "memory")).To(Succeed())
	g.Expect(c.Update(ctx, subscribed)).To(Succeed())
	g.Expect(limit()).To(Equal("3Mi"))
}

func TestABalancerGoesOnlyAfterItsVirtualServer(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	balancer := custom(g, `{apiVersion: lb.example.com/v1, kind: ExternalLoadBalancer, metadata: {namespace: a, name: web},
		spec: {appliance: edge, vip: 192.0.2.1}}`)
	c := fake.NewClientBuilder().WithObjects(balancer).Build()
	getServer := func() error {
		return c.Get(ctx, client.ObjectKey{Namespace: "edge", Name: "a.web"}, &corev1.ConfigMap{})
	}
	getBalancer := func() error { return c.Get(ctx, client.ObjectKeyFromObject(balancer), balancer) }

	g.Expect(reconcileBalancers(ctx, c)).To(Succeed())
	g.Expect(c.Delete(ctx, balancer)).To(Succeed())
	g.Expect(getServer()).To(Succeed())
	g.Expect(getBalancer()).To(Succeed())

	g.Expect(reconcileBalancers(ctx, c)).To(Succeed())
	g.Expect(getServer()).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	g.Expect(getBalancer()).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func TestASlowListOccupiesTheServer(t *testing.T) {
	g := NewWithT(t)
	const stall = 200 * time.Millisecond
	occupied := make(chan time.Duration, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		began := time.Now()
		_, _ = w.Write(make([]byte, 16<<10))
		occupied <- time.Since(began)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	c, err := slowClient(&rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(listSlowly(t.Context(), c, server.URL, stall)).To(Succeed())
	g.Expect(<-occupied).To(BeNumerically(">=", stall))
}
