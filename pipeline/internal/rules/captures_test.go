package rules_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// sample is a public capture of a real cluster. RELAPSE_SAMPLES names a folder that has them. The first is from test/files
// of openshift/must-gather-clean, and the second from test/baselines/supportbundle of replicatedhq/troubleshoot.
type sample struct{ file, cluster string }

var (
	openShift = sample{"must-gather-vsphere.tar.xz", "OpenShift"}
	k3s       = sample{"baseline.tar.gz", "k3s"}
)

// edit is a merge patch for the objects of a kind whose NAMESPACE/NAME begins with prefix. An event is made from one that is there.
// In the patch, a word such as @90s is the time that long before the capture began.
type edit struct{ kind, prefix, patch string }

// breakage puts one cause into the objects of a sample. docs/causes.md is generated from these.
type breakage struct {
	cause format.Cause
	in    sample
	edits []edit
	etcd  func(*capture.Etcd)
}

func breaking(cause format.Cause, in sample, edits ...edit) breakage {
	return breakage{cause: cause, in: in, edits: edits}
}

func status(kind, prefix, fields string) edit { return edit{kind, prefix, "status: {" + fields + "}"} }

func holds(kind, prefix, condition string) edit {
	return status(kind, prefix, "conditions: [{lastTransitionTime: @9m, "+condition+"}]")
}

func warned(kind, about, reason, message string) edit {
	namespace, name, _ := strings.Cut(about, "/")
	return edit{"Event", namespace + "/", fmt.Sprintf(`{type: Warning, count: 9, firstTimestamp: @9m, lastTimestamp: @5s, series: null, reason: %s,
 message: %q, involvedObject: {kind: %s, namespace: %s, name: %s, uid: null, fieldPath: null}}`, reason, message, kind, namespace, name)}
}

func unready(pods, container string) edit {
	return status("Pod", pods, `conditions: [{type: Ready, status: "False", lastTransitionTime: @9m}], containerStatuses: [{`+container+"}]")
}

func crashing(pods, reason string) edit {
	return unready(pods, "name: main, restartCount: 5, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, reason: "+reason+"}}")
}

func breakages() []breakage {
	const (
		node, console = "/ci-ln-i7gzws2-8c773-jn5dn-worker-", "openshift-console/console"
		prometheus    = "openshift-monitoring/prometheus-k8s"
		creating      = "name: main, state: {waiting: {reason: ContainerCreating}}"
	)
	noEndpoints := func(service string) edit { return edit{"EndpointSlice", service, "endpoints: []"} }
	refusing := func(deployment, message string) edit {
		return status("Deployment", deployment, fmt.Sprintf(`updatedReplicas: 0, conditions: [{type: ReplicaFailure, status: "True", message: %q}]`, message))
	}
	hook := func(service, more string) edit {
		return edit{"ValidatingWebhookConfiguration", "/multus", "webhooks: [{name: multus.example, failurePolicy: Fail, " +
			"clientConfig: {service: {namespace: openshift-multus, name: " + service + "}, " + more + "}}]"}
	}
	authority := func(ends time.Time) string {
		return "caBundle: " + base64.StdEncoding.EncodeToString(certificateUntil(ends))
	}
	waiting := func(pod, why string) edit {
		return edit{"Pod", pod, `{spec: {nodeName: null}, metadata: {creationTimestamp: @9m}, status: {phase: Pending, initContainerStatuses: null,
 containerStatuses: null, conditions: [` + why + `]}}`}
	}
	noSandbox := func(pod string) []edit {
		return []edit{unready(pod, creating), status("Pod", pod, "initContainerStatuses: null"), warned("Pod", pod, "FailedCreatePodSandBox", "no address")}
	}
	const denied = `admission webhook "policy.example" denied the request: no`
	cordoned := edit{"Node", node, "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule, timeAdded: @9m}]}"}
	budget := func(fields string) edit {
		return status("PodDisruptionBudget", "openshift-ingress/", "disruptionsAllowed: 0, expectedPods: 2, "+fields)
	}
	return []breakage{
		breaking("node-not-ready", openShift, holds("Node", node+"c", "type: Ready, status: Unknown")),
		breaking("node-under-pressure", openShift, holds("Node", node+"c", `type: Ready, status: "True"}, {type: DiskPressure, status: "True"`)),
		breaking("node-problem", openShift, holds("Node", node+"c", `type: Ready, status: "True"}, {type: KernelDeadlock, status: "True"`)),
		breaking("nodes-unschedulable", openShift, cordoned, waiting(console, `{type: PodScheduled, status: "False", message: 3 were unschedulable}`)),
		breaking("pdb-blocks-drain", openShift, cordoned, budget("currentHealthy: 2, desiredHealthy: 2")),
		breaking("pdb-crashloop", openShift, cordoned, budget("currentHealthy: 0, desiredHealthy: 1"), crashing("openshift-ingress/", "Error")),
		breaking("scheduler-stalled", openShift, edit{"Pod", "", "metadata: {creationTimestamp: @1h}"}, waiting(console, "")),
		breaking("workload-unavailable", openShift, crashing(console, "Error")),
		breaking("operator-oom", openShift, crashing("openshift-console-operator/", "OOMKilled")),
		breaking("rollout-stuck", openShift, status("Deployment", console, "updatedReplicas: 0, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]")),
		breaking("quota-blocks-surge", openShift, refusing(console, "exceeded quota: compute, requested: pods=1")),
		breaking("psa-blocks-recreation", openShift, refusing(console, `violates PodSecurity "restricted:latest"`)),
		breaking("many-namespaces-blocked", openShift, refusing(console, denied), refusing("openshift-ingress/", denied), refusing("openshift-insights/", denied)),
		breaking("pod-network-failing", openShift, slices.Concat(noSandbox(prometheus+"-0"), noSandbox("openshift-dns/dns-default-4m5hk"))...),
		breaking("statefulset-stuck-rollback", openShift, edit{"StatefulSet", prometheus, "spec: {podManagementPolicy: OrderedReady}"},
			crashing(prometheus+"-1", "Error"), edit{"Pod", prometheus + "-1", "metadata: {labels: {controller-revision-hash: bad}}"}),
		breaking("cronjob-forbid-stuck", openShift, edit{"CronJob", "", "status: {active: [{name: run}], lastScheduleTime: @100h}"}),
		breaking("job-failed", k3s, holds("Job", "", `type: Failed, status: "True", reason: BackoffLimitExceeded`)),
		breaking("service-misrouted", openShift, edit{"Service", console, "spec: {selector: {component: mistyped}}"}, noEndpoints(console)),
		breaking("claim-stuck", openShift, status("PersistentVolumeClaim", "", "phase: Lost")),
		breaking("pvc-deleted-in-use", openShift, edit{"PersistentVolumeClaim", "", "metadata: {deletionTimestamp: @1m}"}),
		breaking("deletion-stuck", openShift, edit{"Namespace", "/openshift-etcd", "metadata: {deletionTimestamp: @1h}"}),
		breaking("clusteroperator-degraded", openShift, holds("ClusterOperator", "/ingress", `type: Degraded, status: "True"`)),
		breaking("resource-not-ready", openShift, holds("MachineConfigPool", "/worker", `type: Degraded, status: "True"`)),
		breaking("warnings-repeating", openShift, warned("Service", console, "SyncLoadBalancerFailed", "no quota")),
		breaking("apiservice-unavailable", openShift, holds("APIService", "/v1.apps.openshift.io", `type: Available, status: "False"`),
			noEndpoints("openshift-apiserver/api"), crashing("openshift-apiserver/", "Error")),
		breaking("webhook-backend-down", openShift, hook("gone", "")),
		breaking("webhook-calls-failing", openShift, hook("gone", "")),
		breaking("webhook-ca-mismatch", openShift, hook("multus-admission-controller", authority(time.Now().AddDate(1, 0, 0)))),
		breaking("webhook-ca-expired", openShift, hook("multus-admission-controller", authority(time.Date(2021, 9, 1, 0, 0, 0, 0, time.UTC)))),
		breaking("dns-not-serving", openShift, noEndpoints("openshift-dns/dns-default"), crashing("openshift-dns/dns-default", "Error")),
		breaking("dns-lookups-failing", openShift, edit{"Service", "openshift-dns/dns-default", "spec: {ports: [{port: 53, protocol: TCP}]}"}),
		breaking("cluster-dns-down", k3s, edit{"Deployment", "kube-system/coredns", "spec: {replicas: 0}"}, noEndpoints("kube-system/kube-dns"),
			status("Pod", "kube-system/coredns", "phase: Succeeded")),
		breaking("dns-rbac", k3s, edit{"ClusterRole", "/system:coredns", "rules: []"}, unready("kube-system/coredns", "name: coredns, state: {running: {}}")),
		{cause: "etcd-nospace", in: openShift, etcd: func(e *capture.Etcd) {
			e.Alarms = &pb.AlarmResponse{Alarms: []*pb.AlarmMember{{MemberID: e.Members.Members[0].ID, Alarm: pb.AlarmType_NOSPACE}}}
		}},
		{cause: "etcd-member-unhealthy", in: openShift, etcd: func(e *capture.Etcd) {
			e.Health = []capture.EndpointHealth{{Endpoint: e.Health[0].Endpoint, Error: "context deadline exceeded"}}
		}},
		{cause: "etcd-no-leader", in: openShift, etcd: func(e *capture.Etcd) {
			e.Status = []capture.EndpointStatus{{Endpoint: e.Status[0].Endpoint, Status: &pb.StatusResponse{}}}
		}},
	}
}

func certificateUntil(ends time.Time) []byte {
	return pki.NewCA("other").Issue(pki.Subject{Name: "other", Expires: ends}).Cert
}

var beforeTheCapture = regexp.MustCompile(`@\d+[smh]\b`)

// apply changes the capture until the test ends.
func (b breakage) apply(t *testing.T, c *capture.Capture) {
	g := NewWithT(t)
	if b.etcd != nil {
		whole, broken := c.Etcd, *c.Etcd
		b.etcd(&broken)
		c.Etcd = &broken
		t.Cleanup(func() { c.Etcd = whole })
	}
	for _, e := range b.edits {
		patch, err := yaml.YAMLToJSON([]byte(beforeTheCapture.ReplaceAllStringFunc(e.patch, func(word string) string {
			before, _ := time.ParseDuration(word[1:]) // The pattern allows only durations.
			return `"` + c.Began.Add(-before).Format(time.RFC3339) + `"`
		})))
		g.Expect(err).NotTo(HaveOccurred())
		edited := 0
		for _, kind := range c.Kinds() {
			for _, o := range c.List(kind) {
				if kind.Kind != e.kind || !strings.HasPrefix(o.Namespace+"/"+o.Name, e.prefix) || e.kind == "Event" && edited > 0 {
					continue
				}
				whole := o.JSON
				t.Cleanup(func() { o.JSON = whole })
				o.JSON, err = jsonpatch.MergePatch(whole, patch)
				g.Expect(err).NotTo(HaveOccurred())
				edited++
			}
		}
		g.Expect(edited).NotTo(BeZero(), "no %s begins with %s", e.kind, e.prefix)
	}
}

func diagnoseCapture(t *testing.T, c *capture.Capture) (survey.Survey, string) {
	s := survey.Study(t.Context(), access.ForCapture("capture", c), rules.All(), time.Minute, survey.AllChanges)
	var out strings.Builder
	s.Print(&out, true)
	return s, out.String()
}

func TestEachBreakageOfARealClusterIsFound(t *testing.T) {
	folder := os.Getenv("RELAPSE_SAMPLES")
	if folder == "" {
		t.Skip("RELAPSE_SAMPLES names no folder of public captures")
	}
	for _, from := range []sample{openShift, k3s} {
		c, err := capture.Read(t.Context(), filepath.Join(folder, from.file), capture.Options{Logs: true})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		if s, out := diagnoseCapture(t, c); s.Failing(false) || s.Incomplete() {
			t.Fatalf("%s is not healthy before it is broken:\n%s", from.file, out)
		}
		for _, b := range breakages() {
			if b.in != from {
				continue
			}
			t.Run(string(b.cause), func(t *testing.T) {
				b.apply(t, c)
				s, out := diagnoseCapture(t, c)
				found := false
				for _, d := range s.Diagnoses {
					isIt := func(f format.Finding) bool {
						return f.Cause == b.cause && !strings.HasPrefix(f.Subject, "cfe-test-namespace/")
					}
					found = found || slices.ContainsFunc(slices.Concat(d.Findings, d.Symptoms), isIt)
				}
				if t.Log(findings(s)); !found || s.Incomplete() {
					t.Error(out)
				}
			})
		}
	}
}

// mustGather reads a must-gather that has these files, and that began at noon on 1 May 2024.
func mustGather(t *testing.T, files map[string]string) *capture.Capture {
	g, root := NewWithT(t), t.TempDir()
	files["timestamp"] = "2024-05-01 12:00:00 +0000 UTC\n2024-05-01 12:09:00 +0000 UTC\n"
	for name, content := range files {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(root, name), []byte(content), 0o600)).To(Succeed())
	}
	c, err := capture.Read(t.Context(), root, capture.Options{Logs: true})
	g.Expect(err).NotTo(HaveOccurred())
	return c
}

func listOf(kind string, items ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %sList\nitems: [%s]\n", kind, strings.Join(items, ", "))
}

func TestACaptureIsJudgedByItsOwnClockAndLogs(t *testing.T) {
	pod := func(name, created, container string) string {
		return object("Pod", "shop/"+name+`, creationTimestamp: "2024-05-01T`+created+`Z"`,
			"spec: {nodeName: a}, status: {phase: Running, containerStatuses: [{name: main, "+container+"}]}")
	}
	const running = "state: {running: {}}"
	s, out := diagnoseCapture(t, mustGather(t, map[string]string{
		"namespaces/shop/core/pods.yaml": listOf("Pod", pod("new", "11:59:00", running), pod("old", "11:50:00", running),
			pod("broken", "11:59:00", "restartCount: 3, state: {terminated: {exitCode: 1}}")),
		"namespaces/shop/pods/broken/main/main/logs/current.log": "2024-05-01T11:59:50.000000000Z fatal: no database\n",
		"etcd_info/alarm_list.json":                              `{"alarms":[{"memberID":255,"alarm":1}]}`,
	}))
	g := NewWithT(t)
	g.Expect(findings(s)).To(ConsistOf("etcd-nospace etcd", "workload-unavailable shop/broken (workload)", "workload-unavailable shop/old (workload)"))
	g.Expect(out).To(And(ContainSubstring("its log says: fatal: no database"), ContainSubstring("not been ready for 10m"),
		ContainSubstring("pending: shop/new")))
}

func TestWhatACaptureLacksIsUnknown(t *testing.T) {
	hook := func(namespace string) string {
		return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks: [{name: hook.example, failurePolicy: Fail, clientConfig: {service: {name: hook, namespace: %[1]s}}}]`, namespace)
	}
	const hooks = "cluster-scoped-resources/admissionregistration.k8s.io/validatingwebhookconfigurations/"
	s, out := diagnoseCapture(t, mustGather(t, map[string]string{
		"namespaces/captured/core/pods.yaml": listOf("Pod"), "namespaces/captured/core/services.yaml": listOf("Service"),
		hooks + "captured.yaml": hook("captured"), hooks + "left-out.yaml": hook("left-out"),
	}))
	g := NewWithT(t)
	g.Expect(findings(s)).To(ConsistOf(HaveSuffix(" captured")), out)
	g.Expect(out).To(ContainSubstring("Service in left-out"))
	g.Expect(s.Checked).NotTo(ContainElement("nodes"))
	g.Expect(s.Incomplete()).To(BeFalse(), out)
}
