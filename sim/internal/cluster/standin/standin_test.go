package standin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/programs/webhook"
)

// openSite has no cluster to watch. limits has the verb of each sentence that it reports.
func openSite(t *testing.T, rules ...wire.ImageRule) (s *Site, limits map[string]string) {
	s, limits = New(rules), map[string]string{}
	var mu sync.Mutex
	s.open, s.ca = true, pki.NewCA("stand-in")
	s.sim = &Simulation{Limit: func(verb, sentence string) {
		mu.Lock()
		defer mu.Unlock()
		limits[sentence] = verb
	}}
	reviews, err := webhook.Neutral()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	s.handler = s.answer(reviews)
	return s, limits
}

func podOf(t *testing.T, spec string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tools", UID: "first", Labels: map[string]string{"app": "gate"}}}
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(spec), &pod.Spec)).To(Succeed())
	return pod
}

func covers(s *Site, pod *corev1.Pod) bool { return s.Covers(pod, &pod.Spec.Containers[0]) }

func TestOnlyWhatCameWithTheSiteAndCannotRunIsAStandIn(t *testing.T) {
	g := NewWithT(t)
	s, limits := openSite(t, wire.ImageRule{Image: "corp/own", Succeeds: true})
	const gate, script = "containers: [{name: a, image: corp/gate}]", "containers: [{name: a, image: busybox, command: [date]}]"
	scenarios := podOf(t, "containers: [{name: a, image: nginx}]")
	s.claimContainers(templateOf(scenarios), false)
	g.Expect(covers(s, scenarios)).To(BeFalse())
	g.Expect(covers(s, podOf(t, script))).To(BeFalse())
	g.Expect(covers(s, podOf(t, "containers: [{name: a, image: corp/own}]"))).To(BeFalse())
	g.Expect(covers(s, podOf(t, "containers: [{name: a, image: 'relapse.invalid/app:v1'}]"))).To(BeFalse())
	idle := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "tools", UID: "scaled to zero"}}
	idle.Spec.Template.Spec = podOf(t, gate).Spec
	s.claimContainers(templateOf(idle), true)
	g.Expect(limits).To(HaveKeyWithValue(HavePrefix("the image corp/gate has a stand-in in namespace tools"), record.StandIn))

	s.inert = true
	g.Expect(covers(s, podOf(t, "containers: [{name: a, image: busybox, command: [id]}]"))).To(BeTrue())

	s.open = false
	g.Expect(covers(s, podOf(t, gate))).To(BeTrue(), "it comes back")
	g.Expect(covers(s, podOf(t, "containers: [{name: a, image: 'corp/gate:v2'}]"))).To(BeFalse(), "an image that a remediation brings")
	elsewhere := podOf(t, gate)
	elsewhere.Namespace = "shop"
	g.Expect(covers(s, elsewhere)).To(BeFalse())
}

func TestACapturesScriptDoesNotRunAfterTheSetUp(t *testing.T) {
	g := NewWithT(t)
	s, _ := openSite(t)
	s.open = false
	rolledBack := podOf(t, "containers: [{name: a, image: busybox, command: [id]}]")
	g.Expect(covers(s, rolledBack)).To(BeFalse())
	rolledBack.Spec.NodeSelector = map[string]string{wire.CapturedNode: "true"}
	g.Expect(covers(s, rolledBack)).To(BeTrue())
	debugger := corev1.Container{Name: "debugger", Image: "busybox", Command: []string{"id"}}
	rolledBack.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(debugger)}}
	g.Expect(s.Covers(rolledBack, &debugger)).To(BeFalse())
}

func TestWhichContainerAnswersAtAPort(t *testing.T) {
	const idle, own, script = "{name: idle, image: corp/gate%s}", "{name: own, image: corp/own%s}", "{name: script, image: bash, command: [id]%s}"
	const declares = ", ports: [{name: hook, containerPort: 9443}]"
	for _, c := range []struct {
		first, second, firstHas, secondHas string
		target                             intstr.IntOrString
		want                               string
	}{
		{own, idle, "", declares, intstr.FromString("hook"), "idle 9443"},
		{idle, own, "", declares, intstr.FromInt32(9443), " 0"},
		{script, idle, "", "", intstr.FromInt32(8443), "idle 8443"},
		{idle, own, "", "", intstr.FromInt32(8443), " 0"},
		{idle, script, "", "", intstr.FromString("hook"), " 0"},
	} {
		s, _ := openSite(t, wire.ImageRule{Image: "corp/own", Program: "app:v1"})
		spec := fmt.Sprintf("containers: ["+c.first+", "+c.second+"]", c.firstHas, c.secondHas)
		pod := podOf(t, spec)
		covers(s, pod)
		name, port := s.serverIn(pod.Namespace, &pod.Spec, c.target)
		NewWithT(t).Expect(fmt.Sprint(name, " ", port)).To(Equal(c.want), spec)
	}
}

func TestWorkThatIsOrderedAfterTheSetUpCanExcuseAFailure(t *testing.T) {
	g := NewWithT(t)
	s, limits := openSite(t)
	pod := podOf(t, "{restartPolicy: Never, containers: [{name: a, image: corp/backup}]}")
	s.Run(t.Context(), Container{Pod: pod, Spec: &pod.Spec.Containers[0]})
	s.open = false
	s.Run(t.Context(), Container{Pod: pod, Spec: &pod.Spec.Containers[0]})
	g.Expect(limits).NotTo(ContainElement(record.Swallowed))
	pod.UID = "second"
	s.Run(t.Context(), Container{Pod: pod, Spec: &pod.Spec.Containers[0]})
	g.Expect(limits).To(HaveKeyWithValue(ContainSubstring("the work of the image corp/backup"), record.Swallowed))
}

func TestAStandInServesTheCertificateThatIsTrusted(t *testing.T) {
	const host = "gate.tools.svc"
	chart, production := pki.NewCA("chart"), pki.NewCA("production")
	pair := chart.Issue(pki.Subject{Name: "gate", Hosts: []string{host}})
	s, _ := openSite(t)
	pod := podOf(t, "containers: [{name: a, image: corp/gate}]")
	l, err := net.Listen("tcp", "127.0.0.1:0")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		s.Run(ctx, Container{
			Pod: pod, Spec: &pod.Spec.Containers[0], Listen: func(uint16) (net.Listener, error) { return l, nil },
			Mounted: func() [][]byte { return [][]byte{[]byte("a token"), pair.Key, chart.Cert, pair.Cert} },
		})
	})
	// The webhook comes after its pod, as in a chart.
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "tools"}, Spec: corev1.ServiceSpec{Selector: pod.Labels}}
	s.addPort(backend{service: service, port: corev1.ServicePort{TargetPort: intstr.FromInt32(9443)}})
	s.sim.Dial = (&net.Dialer{}).DialContext
	injected := func(bundle []byte) []byte { return s.injection(callee{bundle: bundle}).Value.([]byte) }
	for name, c := range map[string]struct {
		bundle  []byte
		answers bool
	}{
		"the chart's own":              {chart.Cert, true},
		"an empty one":                 {injected(nil), true},
		"a placeholder":                {injected([]byte("\n")), true},
		"production's":                 {injected(production.Cert), true},
		"one that is made wrong later": {production.Cert, false},
	} {
		s.change(func() { s.bundles = map[string][][]byte{host: {c.bundle}} })
		err := s.handshake(t.Context(), callee{calleeID: calleeID{address: host + ":443"}, bundle: c.bundle}, l.Addr().String())
		NewWithT(t).Expect(err == nil).To(Equal(c.answers), "%s: %v", name, err)
	}
}

func TestAnEmptiedBundleIsNotTrustedAgain(t *testing.T) {
	for bundle, again := range map[string]bool{"": false, "\n": false, "production's": true} {
		NewWithT(t).Expect((&adoption{bundle: []byte(bundle)}).isOwnBundle([]byte(bundle))).To(Equal(again), "%q", bundle)
	}
}

func TestWhatAStandInAnswers(t *testing.T) {
	s, limits := openSite(t)
	s.apis["reports.example/v1"] = true
	const admission = `{"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": {"uid": "7"}}`
	const conversion = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
		"request": {"desiredAPIVersion": "a/v2", "objects": [{"apiVersion": "a/v1", "kind": "A", "size": 3}]}}`
	for _, c := range []struct {
		method, path, body, user string
		status                   int
		has                      string
	}{
		{"POST", "/validate/fail", admission, "", 200, `"uid":"7","allowed":true`},
		{"POST", "/", conversion, "", 200, `[{"apiVersion":"a/v2","kind":"A","size":3}]`},
		{"GET", "/apis/reports.example/v1", "", "", 200, `"reports.example/v1"`},
		{"GET", "/apis/dead.example/v1", "", "", 404, ""},
		{"GET", "/apis/reports.example/v1/reports", "", "a controller", 404, ""},
		{"GET", "/healthz", "", "", 405, "stand-in"},
		{"DELETE", "/apis/reports.example/v1/reports/a", "", record.OperatorUser, 404, "not modelled"},
	} {
		request, answer := httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)), httptest.NewRecorder()
		request.Header = http.Header{"Content-Type": {"application/json"}, "X-Remote-User": {c.user}}
		s.handler.ServeHTTP(answer, request)
		NewWithT(t).Expect(answer).To(And(HaveHTTPStatus(c.status), HaveHTTPBody(ContainSubstring(c.has))), c.path)
	}
	NewWithT(t).Expect(limits).To(ConsistOf(record.RefusedChange))
}

func TestCalleesAreFoundInEachKindOfObject(t *testing.T) {
	g := NewWithT(t)
	objects, err := manifest.Parse(`
{apiVersion: v1, kind: MutatingWebhookConfiguration, metadata: {name: m}, webhooks: [
  {name: self, clientConfig: {service: {namespace: default, name: kubernetes}}},
  {name: remote, clientConfig: {url: "https://hooks.example/a", caBundle: ` + base64.StdEncoding.EncodeToString([]byte("ca")) + `}}]}
---
{apiVersion: v1, kind: CustomResourceDefinition, metadata: {name: c},
  spec: {group: example, conversion: {webhook: {clientConfig: {service: {namespace: a, name: b, port: 9443}}}}}}
---
{apiVersion: v1, kind: APIService, metadata: {name: local}, spec: {group: apps, version: v1}}
---
{apiVersion: v1, kind: APIService, metadata: {name: v1.example}, spec: {service: {namespace: a, name: b}}}`)
	g.Expect(err).NotTo(HaveOccurred())
	var found []string
	for _, obj := range objects {
		kept, err := toCaller(obj)
		g.Expect(err).NotTo(HaveOccurred())
		for _, c := range kept.(*caller).callees {
			found = append(found, fmt.Sprint(c.host(), " ", c.port, " ", c.address, " ", c.pointer, " ", string(c.bundle)))
		}
	}
	g.Expect(found).To(Equal([]string{
		"kubernetes.default.svc 443  /webhooks/0/clientConfig ",
		"hooks.example 0 hooks.example:443 /webhooks/1/clientConfig ca", "b.a.svc 9443  /spec/conversion/webhook/clientConfig ", "b.a.svc 443  /spec ",
	}))
}

func TestOnlyWhatIsMissingIsSupplied(t *testing.T) {
	g := NewWithT(t)
	s, _ := openSite(t)
	has := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "tools", Name: name}, Data: map[string]string{"kept": "yes"}}
	}
	scenarios := has("scenarios")
	scenarios.UID = "earlier"
	s.cluster = &cluster{objects: fake.NewClientBuilder().WithObjects(has("partial"), scenarios).Build()}
	s.earlier = map[types.UID]bool{scenarios.UID: true}
	pod := podOf(t, `
volumes:
- {name: a, secret: {secretName: tls}}
- {name: b, secret: {secretName: extra, optional: true}}
- {name: c, projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {configMap: {name: partial, items: [{key: mode, path: m}]}}]}}
containers: [{name: a, env: [{name: A, valueFrom: {configMapKeyRef: {name: scenarios, key: lost}}}]}]`)
	var written []string
	for _, n := range needsOf(&pod.Spec, false) {
		wrote, err := s.supply(t.Context(), wire.ObjectName{Kind: n.kind, Namespace: "tools", Name: n.name}, n)
		g.Expect(err).NotTo(HaveOccurred())
		if wrote {
			written = append(written, n.name)
		}
	}
	g.Expect(written).To(Equal([]string{"tls", "partial"}))
	var config corev1.ConfigMap
	g.Expect(s.objects.Get(t.Context(), client.ObjectKey{Namespace: "tools", Name: "partial"}, &config)).To(Succeed())
	g.Expect(config.Data).To(Equal(map[string]string{"kept": "yes", "mode": ""}))
	var secret corev1.Secret
	g.Expect(s.objects.Get(t.Context(), client.ObjectKey{Namespace: "tools", Name: "tls"}, &secret)).To(Succeed())
	pair, err := tls.X509KeyPair([]byte(secret.StringData["tls.crt"]), []byte(secret.StringData["tls.key"]))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(vouches([]byte(secret.StringData["ca.crt"]), []*x509.Certificate{pair.Leaf}, "gate.tools.svc")).To(BeTrue())
}
