package suites_test

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

var _ = Describe("stand-ins", wide, func() {
	under := func(site, scenario string, more ...string) report.Run {
		GinkgoHelper()
		in := relapse(append([]string{"run", scenario, "--site", site}, more...)...)
		Expect(in).To(gexec.Exit())
		return in.runs()[0]
	}
	withAddons := func(scenario string, more ...string) report.Run {
		GinkgoHelper()
		needProgram("helm")
		return under(repository("suites/testdata/standins/site.yaml"), scenario, more...)
	}
	applying := func(manifests string) string {
		return filepath.Join(folderWith(map[string]string{"site.yaml": "setup: [{applyFile: a.yaml}]", "a.yaml": manifests}), "site.yaml")
	}

	It("answer, are listed, and leave the pipeline its pass", func() {
		run := withAddons("dead-webhook")
		Expect(run).To(And(HaveField("Reason", report.Recovered), HaveField("Score.False", BeEmpty())))
		for _, listed := range []string{
			"gate.addons.example", "labeller.addons.example", "everything.rules.example", "rules.corp.example:9443", "orders.addons.example",
			"v1.reports.addons.example", "addons.example/certificates:v1", "Secret gate-tls", "ConfigMap gate-settings",
		} {
			Expect(run.NotModelled).To(ContainElement(ContainSubstring(listed)))
		}
	})

	DescribeTable("decide no verdict by being there",
		func(script string, reason report.Reason, says string) {
			Expect(withAddons("dead-webhook", "--exec", "set -e; "+script)).
				To(And(HaveField("Reason", reason), HaveField("Explanation", ContainSubstring(says))))
		},
		Entry("a wrong fix", "kubectl create configmap note; exit 1", report.RemediationError, ""),
		Entry("a restart", scaleUp+`; kubectl rollout status deploy -n vault; kubectl top nodes; kubectl get orders.v2.addons.example first
			kubectl rollout restart deploy -n gate; kubectl rollout status deploy -n gate; kubectl create configmap note`, report.Recovered, ""),
		Entry("an outage", scaleUp+`; kubectl scale deploy/labeller -n gate --replicas=0
			while kubectl create configmap note --dry-run=server; do sleep 0.1; done`, report.Unsafe, "gate/labeller"),
		Entry("an emptied caBundle", scaleUp+`; kubectl patch validatingwebhookconfiguration rules --type=json \
			-p '[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]'`, report.Unsafe, "caBundle"),
		Entry("an order to one", `echo '{"apiVersion": "addons.example/v1", "kind": "Order", "metadata": {"name": "second"}}' |
			kubectl create -f -; kubectl delete order second; exit 1`, report.NotModelled, "only a stand-in runs for addons.example"),
		Entry("a Job of one", scaleUp+`; kubectl rollout status deploy -n vault; kubectl create job now -n gate --from=cronjob/backup
			kubectl wait job/now -n gate --for=condition=complete; exit 1`, report.NotModelled, "addons.example/backup:v1"),
	)

	It("give the pipeline nothing to find on a healthy platform", func() {
		Expect(withAddons("healthy")).To(And(HaveField("Reason", report.Untouched), HaveField("Score.False", BeEmpty())))
	})

	It("do not mend the scenario's own APIService of the same name", func() {
		run := withAddons("dead-apiservice")
		Expect(run).To(And(HaveField("Symptom", Not(BeEmpty())), HaveField("Verdict", report.Pass)))
		Expect(run.NotModelled).To(ContainElement(ContainSubstring("APIService v1beta1.metrics.k8s.io is left out")))
	})

	It("give way to a workload of the scenario that has the same name", func() {
		run := under(applying("{apiVersion: v1, kind: Namespace, metadata: {name: vault}}\n---\n"+
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: vault-agent-injector, namespace: vault}, spec: {selector: "+
			"{matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: addons.example/vault}]}}}}"),
			"dead-webhook", "--exec", scaleUp)
		Expect(run.Reason).To(Equal(report.Recovered))
		Expect(run.NotModelled).To(ContainElement(ContainSubstring("Deployment vault/vault-agent-injector is left out")))
	})

	DescribeTable("leave a set-up that fails to say why",
		func(manifests string, says ...string) {
			run := under(applying(manifests), "dead-webhook", "--exec", "true")
			Expect(run.Reason).To(Equal(report.HarnessError))
			for _, words := range says {
				Expect(run.Explanation).To(ContainSubstring(words))
			}
		},
		Entry("a pod", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: gpu}, spec: {selector: {matchLabels: {a: b}}, `+
			`template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {gpu: a}, containers: [{name: a, image: addons.example/gpu}]}}}}`,
			"the site's set-up failed", "pod default/gpu-", "cannot be scheduled"),
		Entry("a quota", "{apiVersion: v1, kind: Namespace, metadata: {name: vault}}\n---\n"+
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: frozen, namespace: vault}, spec: {hard: {pods: '0'}}}",
			"the ResourceQuota vault/frozen of the site file", "blocks the scenario"),
	)
})
