package replica

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// folder is a must-gather. The reader takes an object's kind from the object, so one file serves for all.
func folder(t testing.TB, objects ...string) string {
	dir := t.TempDir()
	file := filepath.Join(dir, "namespaces/shop/any/things/all.yaml")
	NewWithT(t).Expect(os.MkdirAll(filepath.Dir(file), 0o700)).To(Succeed())
	NewWithT(t).Expect(os.WriteFile(file, []byte(strings.Join(objects, "\n---\n")), 0o600)).To(Succeed())
	return dir
}

func planOf(t testing.TB, objects ...string) *Plan {
	plan, err := Load(t.Context(), folder(t, objects...))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(plan.Problems).To(BeEmpty())
	return plan
}

// object takes "apiVersion Kind namespace/name", more metadata, and more fields.
func object(head, metadata, rest string) string {
	words := strings.Fields(head)
	namespace, name, _ := strings.Cut(words[2], "/")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %q, %s}\n%s", words[0], words[1], namespace, name,
		metadata, rest)
}

func ownedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, controller: true}]", apiVersion, kind, name)
}

func planned(p *Plan) (names []string) {
	for _, it := range p.items {
		names = append(names, it.String())
	}
	return names
}

func bodyOf[T any](t *testing.T, p *Plan, name string) (body T) {
	for _, it := range p.items {
		if it.String() == name {
			NewWithT(t).Expect(json.Unmarshal(it.body, &body)).To(Succeed())
			return body
		}
	}
	t.Fatalf("%s is not among %v", name, planned(p))
	return body
}

func TestWhatIsLeftOut(t *testing.T) {
	p := planOf(t,
		object("apps/v1 Deployment kube-system/coredns", "", ""),
		object("apps/v1 ReplicaSet kube-system/coredns-1", ownedBy("apps/v1", "Deployment", "coredns"), ""),
		object("v1 Pod kube-system/etcd", "annotations: {kubernetes.io/config.mirror: x}", ""),
		object("v1 Pod shop/done", "", "status: {phase: Succeeded}"),
		object("v1 Endpoints shop/outside", "", "subsets: [{addresses: [{ip: 203.0.113.7}]}]"),
		object("v1 Namespace /old", `deletionTimestamp: "2024-01-01T00:00:00Z"`, ""),
		object("v1 ConfigMap old/settings", "", ""),
		object("apps/v1 DaemonSet shop/agent", "", ""),
		object("v1 Pod shop/agent-1", ownedBy("apps/v1", "DaemonSet", "agent"), ""),
		object("v1 Pod shop/orphan", ownedBy("apps/v1", "DaemonSet", "unseen"), "spec: {containers: []}"),
	)
	g := NewWithT(t)
	g.Expect(planned(p)).To(ConsistOf("DaemonSet shop/agent", "Pod shop/orphan", "Namespace shop", "ServiceAccount shop/default"))
	g.Expect(p.LeftOut[clusterDNS]).To(ConsistOf("Deployment kube-system/coredns"))
	g.Expect(p.LeftOut[dependent]).To(ConsistOf("ReplicaSet kube-system/coredns-1", "ConfigMap old/settings"))
	g.Expect(p.items).To(HaveEach(WithTransform(func(it *item) []owner { return it.owners }, BeEmpty())))
}

func TestWhatIsMissingIsMadeUp(t *testing.T) {
	p := planOf(t, object("example.com/v1 Cache shop/main", "", ""), object("apps/v1 StatefulSet shop/db", "", `spec:
  replicas: 2
  volumeClaimTemplates: [{metadata: {name: data}}]
  template: {spec: {serviceAccountName: db, priorityClassName: high, nodeSelector: {pool: storage}}}`))
	g := NewWithT(t)
	g.Expect(planned(p)).To(ContainElements("CustomResourceDefinition caches.example.com", "ServiceAccount shop/db", "PriorityClass high",
		"PersistentVolumeClaim shop/data-db-1", "PersistentVolume pvc-shop.data-db-1"))
	g.Expect(p.Nodes).To(HaveEach(HaveField("Labels", HaveKeyWithValue("pool", "storage"))))
}

func TestAPodWhoseControllerDoesNotRunGetsOneThatDoes(t *testing.T) {
	const spec = "spec: {containers: [{name: main, image: db}]}"
	g, p := NewWithT(t), planOf(t, object("example.com/v1 Cache shop/main", "", ""),
		object("v1 Pod shop/db-0", "labels: {app: db}, "+ownedBy("apps/v1", "StatefulSet", "db"), spec),
		object("v1 Pod shop/cache-0", ownedBy("example.com/v1", "Cache", "main"), spec),
		object("v1 Pod shop/agent", ownedBy("apps/v1", "DaemonSet", "agent"), spec), object("v1 Pod shop/bare", "", spec))
	g.Expect(p.StandsIn["made up, since the capture lacks it"]).To(And(
		ContainElements("ReplicaSet shop/db-0", "ReplicaSet shop/cache-0"), Not(ContainElement(MatchRegexp("agent|bare")))))
	set, pod := bodyOf[appsv1.ReplicaSet](t, p, "ReplicaSet shop/db-0"), bodyOf[corev1.Pod](t, p, "Pod shop/db-0")
	g.Expect(set.Spec.Template.Labels).To(And(Equal(pod.Labels), HaveKey("app")))
	g.Expect(pod.Labels).To(HaveKeyWithValue(standsInLabel, set.Spec.Selector.MatchLabels[standsInLabel]))
}

func TestANamespaceThatThePlatformHasGetsItsOtherLabels(t *testing.T) {
	const labels = "labels: {team: theirs, tier: gold, pod-security.kubernetes.io/enforce: restricted}"
	g, p := NewWithT(t), planOf(t, object("v1 Namespace /shop", labels, ""))
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"team": "ours"}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	l := &layer{Platform: Platform{Kube: fake.NewClientBuilder().WithObjects(shop, pod).Build()}, leftOut: Tally{}}
	g.Expect(l.yield(t.Context(), p.items)).To(Succeed())
	g.Expect(l.Kube.Get(t.Context(), client.ObjectKeyFromObject(shop), shop)).To(Succeed())
	g.Expect(shop.Labels).To(Equal(map[string]string{"team": "ours", "tier": "gold"}))
	g.Expect(l.leftOut.Lines()).To(ConsistOf(HaveSuffix("Namespace shop (team)"), ContainSubstring("without its Pod Security Standard")))
}

func TestARunNamesWhatItsCaptureCouldNotGive(t *testing.T) {
	p, err := Load(t.Context(), folder(t, object("v1 Namespace /shop", "", ""), object("v1 Pod shop/a", "", "spec: 1")))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(p.gaps()).To(ConsistOf(HavePrefix("1 part of the capture could not be read")))
}

func TestPodsKeepTheirNodes(t *testing.T) {
	const labels = "labels: {node-role.kubernetes.io/worker: '', node-role.kubernetes.io/master: '', pool: gpu, kubernetes.io/hostname: worker-0}"
	p := planOf(t,
		object("v1 Node /worker-0", labels, `spec: {taints: [{key: gpu, effect: NoSchedule}, {key: node.kubernetes.io/not-ready, effect: NoExecute}]}
status: {addresses: [{type: InternalIP, address: 172.16.0.5}]}`),
		object("apps/v1 Deployment shop/web", "", "spec: {template: {spec: {nodeSelector: {node-role.kubernetes.io/master: '', kubernetes.io/hostname: worker-0}}}}"),
		object("v1 Pod shop/bare", "", "spec: {nodeName: worker-0}"),
		object("networking.k8s.io/v1 NetworkPolicy shop/nodes", "", "spec: {ingress: [{from: [{ipBlock: {cidr: 172.16.0.0/16}}]}]}"),
	)
	g, node := NewWithT(t), p.Nodes[0]
	g.Expect(node.Name).To(Equal("captured-worker-0"))
	g.Expect(node.Spec.Taints).To(ConsistOf(HaveField("Key", "gpu"), HaveField("Key", wire.CapturedNode)))
	g.Expect(node.Labels).To(And(HaveKey("node-role.kubernetes.io/worker"), Not(HaveKey("node-role.kubernetes.io/master"))))
	selector := bodyOf[appsv1.Deployment](t, p, "Deployment shop/web").Spec.Template.Spec.NodeSelector
	g.Expect(selector).To(HaveLen(3))
	for label, value := range selector {
		g.Expect(node.Labels).To(HaveKeyWithValue(label, value))
	}
	g.Expect(bodyOf[corev1.Pod](t, p, "Pod shop/bare").Spec.NodeName).To(Equal(node.Name))
	peers := bodyOf[networkingv1.NetworkPolicy](t, p, "NetworkPolicy shop/nodes").Spec.Ingress[0].From
	g.Expect(peers).To(ContainElement(HaveField("IPBlock.CIDR", wire.NodeNetwork)))
}

func TestNothingLeadsOutside(t *testing.T) {
	p := planOf(t,
		object("v1 PersistentVolume /tmp", "", "spec: {hostPath: {path: /tmp/outside}, persistentVolumeReclaimPolicy: Delete}"),
		object("v1 PersistentVolume /share", "", "spec: {nfs: {server: outside, path: /}}"),
		object("v1 Pod shop/web", "", "spec: {volumes: [{name: a, gitRepo: {repository: outside}}]}"),
		object("v1 Service shop/web", "", "spec: {externalIPs: [outside], clusterIP: outside}"),
	)
	for _, it := range p.items {
		NewWithT(t).Expect(string(it.body)).NotTo(ContainSubstring("outside"))
	}
}

func TestAServiceComesAfterItsPodsAndBeforeItsQuota(t *testing.T) {
	NewWithT(t).Expect(stageOf(services)).To(And(BeNumerically(">", workloads), BeNumerically("<", limits)))
}

func TestTooManyPodsAreRefused(t *testing.T) {
	for _, rest := range []string{"template: {spec: {}}", "volumeClaimTemplates: [{metadata: {name: data}}]"} {
		_, err := Load(t.Context(), folder(t, object("apps/v1 StatefulSet shop/db", "", "spec: {replicas: 2000000000, "+rest+"}")))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("more than 30000 pods")))
	}
}

func TestALongJobIsShortened(t *testing.T) {
	const spec = "spec: {completions: 1000000, parallelism: 2, template: {spec: {}}}"
	p := planOf(t, object("batch/v1 Job shop/once", "", spec), object("batch/v1 CronJob shop/nightly", "", "spec: {jobTemplate: {"+spec+"}}"))
	once, nightly := bodyOf[batchv1.Job](t, p, "Job shop/once"), bodyOf[batchv1.CronJob](t, p, "CronJob shop/nightly")
	for _, job := range []batchv1.JobSpec{once.Spec, nightly.Spec.JobTemplate.Spec} {
		NewWithT(t).Expect([]int32{*job.Completions, *job.Parallelism}).To(Equal([]int32{10, 2}))
	}
}

func TestANodeWhoseNameIsHiddenKeepsItsPods(t *testing.T) {
	p := planOf(t, object("v1 Node /***HIDDEN***", "", ""), object("v1 Pod shop/web", "", "spec: {nodeName: ***HIDDEN***}"))
	NewWithT(t).Expect(p.Nodes).To(ConsistOf(HaveField("Name", hiddenAddress)))
	NewWithT(t).Expect(bodyOf[corev1.Pod](t, p, "Pod shop/web").Spec.NodeName).To(Equal(hiddenAddress))
}

func TestAnObjectThatDoesNotDecodeLosesNoOther(t *testing.T) {
	const bad = `{"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "main"}, "size": 1e999}`
	g := NewWithT(t)
	p, err := Load(t.Context(), folder(t, bad, object("v1 ConfigMap shop/settings", "", "")))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(p.Problems).To(ConsistOf(HaveField("String()", ContainSubstring("Cache main"))))
	g.Expect(planned(p)).To(ContainElement("ConfigMap shop/settings"))
}

// cluster has twenty pods on each node, and one node in ten is in a pool of its own.
func cluster(nodes int) (objects []string) {
	for n := range nodes {
		pool := fmt.Sprintf("{pool: p%d}", min(n%10, 1))
		objects = append(objects, object(fmt.Sprintf("v1 Node /n%d", n), "labels: "+pool, "status: {allocatable: {cpu: 4}}"))
		for i := range 20 {
			objects = append(objects, object(fmt.Sprintf("v1 Pod team-%d/web-%d-%d", n%50, n, i), "labels: {app: web}",
				fmt.Sprintf("spec: {nodeName: n%d, nodeSelector: %s, containers: [{name: web, image: web}]}", n, pool)))
		}
	}
	return objects
}

func TestALargeClustersNodesAreMerged(t *testing.T) {
	g, p := NewWithT(t), planOf(t, cluster(300)...)
	g.Expect(p.Nodes).To(HaveLen(60))
	pools, load, cores := map[string]string{}, map[string]int{}, int64(0)
	for _, node := range p.Nodes {
		pools[node.Name], cores = node.Labels["pool"], cores+node.Status.Capacity.Cpu().Value()
	}
	g.Expect(cores).To(BeEquivalentTo(300 * 4))
	for _, it := range p.items {
		var pod corev1.Pod
		if it.stage == pods && json.Unmarshal(it.body, &pod) == nil {
			g.Expect(pools).To(HaveKeyWithValue(pod.Spec.NodeName, pod.Spec.NodeSelector["pool"]))
			load[pod.Spec.NodeName]++
		}
	}
	g.Expect(load).To(And(HaveLen(60), HaveEach(BeNumerically("<=", 2*podsPerNode))))
}

func BenchmarkLoad(b *testing.B) {
	for _, nodes := range []int{50, 500} {
		b.Run(fmt.Sprintf("%d nodes and %d pods", nodes, 20*nodes), func(b *testing.B) {
			source := folder(b, cluster(nodes)...)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Load(b.Context(), source); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
