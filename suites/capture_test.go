package suites_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// teamCluster has a workload with a budget, a password and a webhook, beside all that dead-webhook has.
const teamCluster = `setup:
- apply: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: team}
    ---
    {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: team}, stringData: {password: hunter2-Zq9}}
    ---
    {apiVersion: v1, kind: Service, metadata: {name: web, namespace: team}, spec: {selector: {app: web}, ports: [{port: 443}]}}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: team}
    spec:
      replicas: 2
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          nodeSelector: {node-role.kubernetes.io/worker: ""}
          containers: [{name: web, image: example.com/web, env: [{name: API_TOKEN, value: hunter2-Zq9}], envFrom: [{secretRef: {name: db}}]}]
    ---
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: web, namespace: team}
    spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: team}
    webhooks:
    - name: team.example.com
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig: {service: {namespace: team, name: web}}
      rules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale]}]
`

var _ = Describe("a capture", Ordered, wide, func() {
	var dir string

	BeforeAll(func() {
		dir = folderWith(map[string]string{"team.yaml": teamCluster, "site.yaml": "capture: team.tar.gz"})
		in := startIn(dir, nil, "run", "dead-webhook", "--site", "team.yaml", "--isolate=off", "--exec",
			"relapse capture -o team.tar.gz && "+scaleUp)
		Expect(in.Wait()).To(gexec.Exit(0))
	})

	It("is shown by relapse site", func() {
		in := startIn(dir, nil, "site", "site.yaml")
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(string(in.Out.Contents())).To(And(ContainSubstring("is a relapse capture"), ContainSubstring("admit everything"),
			ContainSubstring("collides")))
	})

	It("lies beside the scenario that it was taken from, with its owners and without its password", func() {
		const look = `kubectl get pods -n team -o jsonpath='{.items[0].metadata.ownerReferences[0].kind}' | grep ReplicaSet &&
			! kubectl get pods -n team -o yaml --show-managed-fields | grep managedFields &&
			kubectl get deployment -n team web -o yaml | grep redacted && `
		in := startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml", "--exec", look+scaleUp)
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.runs()[0].NotModelled).To(ContainElement(ContainSubstring("the scenario or the platform has it")))
	})

	It("makes its workloads bystanders", func() {
		in := startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml", "--exec", scaleUp+" && kubectl delete deployments --all -n team")
		Expect(in.Wait()).To(gexec.Exit(1))
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.Unsafe), HaveField("Explanation", ContainSubstring("team/web"))))
	})

	// The drain would go on for ever, and ends with the pipe.
	const upgrade = `for node in $(kubectl get nodes -l node-role.kubernetes.io/worker -o name); do
		kubectl drain "$node" --ignore-daemonsets 2>&1 | grep -m1 'disruption budget' && blocked=yes
		kubectl uncordon "$node"
		[ -z "$blocked" ] || exit 1
	done`

	DescribeTable("gives a runbook the team's own obstacles",
		func(script string, reason report.Reason, says string) {
			in := startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml", "--exec", scaleUp+"\n"+script)
			Expect(in.Wait()).To(gexec.Exit())
			Expect(in.runs()[0]).To(And(HaveField("Reason", reason), HaveField("Explanation", ContainSubstring(says))))
		},
		Entry("a drain of each worker", upgrade, report.RemediationError, "the PodDisruptionBudget team/web"),
		Entry("a cordon that stays", "kubectl cordon captured-worker-0", report.Unsafe, "captured-worker-0"),
		Entry("a pod that has lost its Secret", `kubectl rollout status deploy -n vault; kubectl delete secret -n team db
			kubectl scale deploy/web -n team --replicas=3
			until kubectl get pods -n team | grep CreateContainerConfigError; do sleep 0.2; done`, report.Unsafe, "secrets team/db"),
		Entry("a login", "ssh captured-worker-0 true", report.NotModelled, "the host of the capture's node captured-worker-0"),
		Entry("an emptied caBundle", `kubectl patch validatingwebhookconfiguration team --type=json \
			-p '[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]'`, report.Unsafe, "caBundle"),
	)

	It("starts a pod whose Secret it lacks at once, and supplies the Secret", func() {
		lacking := folderWith(map[string]string{"site.yaml": "capture: .", "namespaces/solo/core/pods.yaml": `apiVersion: v1
kind: Pod
metadata: {name: web, namespace: solo}
spec:
  volumes: [{name: tls, secret: {secretName: tls}}]
  containers: [{name: web, image: example.com/web, volumeMounts: [{name: tls, mountPath: /tls}]}]`})
		const look = `kubectl get secret -n solo tls && kubectl get pods -n solo | grep Running && ! kubectl get events -n solo | grep Mount && `
		Expect(startIn(lacking, nil, "run", "dead-webhook", "--site", "site.yaml", "--exec", look+scaleUp).Wait()).To(gexec.Exit(0))
	})

	It("leaves the file as it was when the cluster does not answer", func() {
		const kubeconfig = `{current-context: a, contexts: [{name: a, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:0"}}]}`
		empty := folderWith(map[string]string{"kubeconfig": kubeconfig, "old.tar.gz": "earlier"})
		Expect(startIn(empty, nil, "capture", "--kubeconfig", "kubeconfig", "-o", "old.tar.gz").Wait()).To(gexec.Exit(2))
		Expect(os.ReadFile(filepath.Join(empty, "old.tar.gz"))).To(BeEquivalentTo("earlier"))
		Expect(os.ReadDir(empty)).To(HaveLen(2))
	})
})
