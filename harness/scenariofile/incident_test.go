package scenariofile

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/harness/script"
)

func parse(t *testing.T, content string) harness.Scenario {
	t.Helper()
	s, _, err := Parse("s.yaml", []byte(content))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return s
}

func TestEachStepsExampleCompiles(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "manifests.yaml"), "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	everything := strings.Replace(least, "workers: 1", "workers: 1, vcenter: true, nsx: true, etcdQuota: 16Mi", 1)
	for _, kind := range step.Types() {
		content := everything + "setup:\n- " + strings.ReplaceAll(kind.Example, "\n", "\n  ")
		_, _, err := Parse(filepath.Join(dir, "s.yaml"), []byte(content))
		if err != nil || kind.Doc == "" || !strings.Contains(kind.Example, kind.Key+":") {
			t.Errorf("%s needs documentation, and an example of itself that compiles: %v", kind.Key, err)
		}
	}
}

func TestAVariantAddsToTheFileAndReplacesItsFault(t *testing.T) {
	g := NewWithT(t)
	s := parse(t, least+`
tags: [network, dns]
scope: {allow: [{resource: secrets, namespace: shop, why: A.}]}
findings: [{cause: team/first, subject: a}]
wrong: [{name: noop, ends: not-recovered, run: ls}, {name: other, variant: second, ends: unsafe, run: ls}]
variants:
- {name: first, summary: as the file has it}
- name: second
  summary: another
  needs: {realNodes: true}
  checks: [{name: more, pod: {}, passes: 3}]
  scope: {allow: [{resource: pods, why: B.}]}
  findings: [{cause: team/second, subject: b}]`)
	g.Expect(s.Tags).To(Equal([]string{"network", "dns"}))
	first, second := s.Variants[0].Build(harness.Site{}), s.Variants[1].Build(harness.Site{Seed: 5})
	g.Expect(first.Needs).To(Equal(harness.Needs{Workers: 1}))
	g.Expect(first.Checks).To(HaveLen(1))
	g.Expect(first.Scope.Allow()).To(HaveExactElements(HaveField("Namespace", "shop")))
	g.Expect(second.Needs).To(Equal(harness.Needs{RealNodes: true}))
	g.Expect(second.Checks).To(HaveExactElements(HaveField("Name", "a pod runs"), HaveField("Passes", 3)))
	g.Expect(second.Scope.Allow()).To(HaveExactElements(HaveField("Namespace", harness.Site{Seed: 5}.Name("shop")), HaveField("Resource", "pods")))
	g.Expect(second.Expected()).To(HaveExactElements(HaveField("Subject", "b")))
	fixes, err := script.Read(s)
	g.Expect(fixes.Others, err).To(HaveExactElements(HaveField("Variant", "first"), HaveField("Variant", "second")))
}

func TestASitesNamesHoldOnSeedZero(t *testing.T) {
	s := parse(t, least+"findings: [{cause: team/gone, subject: shop/web}]")
	ours := harness.Site{Names: map[string]string{"shop": "eu.store"}}
	NewWithT(t).Expect(s.Variants[0].Build(ours).Expected()[0].Subject).To(Equal("eu.store/web"))
}

func TestBackgroundWorkMustPassOnceAndThenOutlivesItsFailures(t *testing.T) {
	g := NewWithT(t)
	in := parse(t, least+"background: [{every: 1ms, get: [{kind: ConfigMap}], cel: objects.size() == 1}]").Variants[0].Build(harness.Site{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries := 0
	count := func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
		tries++
		if tries == 5 {
			cancel()
		}
		return c.List(ctx, list, options...)
	}
	p := &harness.Platform{Kube: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{List: count}).Build()}
	g.Expect(in.Setup(ctx, p)).To(MatchError(ContainSubstring("s.yaml:12: the condition is not met; in detail: objects.size() == 1 is false")))
	g.Expect(in.Background(ctx, p)).To(Succeed())
	g.Expect(tries).To(Equal(5))
	g.Expect(p.Kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"}})).To(Succeed())
	g.Expect(in.Setup(t.Context(), p)).To(Succeed())
}

func TestLintWarnsOfWhatIsNotModelled(t *testing.T) {
	g := NewWithT(t)
	path := filepath.Join(t.TempDir(), "s.yaml")
	lint := func(content string) []string {
		g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		_, warnings, err := Lint(path)
		g.Expect(err).NotTo(HaveOccurred())
		return warnings
	}
	const nginx = "setup: [{workload: {name: shop/web, image: nginx}}]"
	g.Expect(lint(least)).To(BeEmpty())
	g.Expect(lint(least + nginx)).To(HaveExactElements(
		ContainSubstring("s.yaml:12: on the embedded backend, the image nginx is not modelled")))
	g.Expect(lint(strings.Replace(least, "workers: 1", "realNodes: true", 1) + nginx)).To(BeEmpty())
	g.Expect(lint(New("our-outage"))).To(BeEmpty())
}
