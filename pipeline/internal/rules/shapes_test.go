package rules_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// TestHealthyClusters has what is peculiar to each distribution, beside the passing states that any busy cluster has.
func TestHealthyClusters(t *testing.T) {
	daemon := func(namespace, name string) string {
		return app{Kind: "DaemonSet", Namespace: namespace, Name: name, Pods: one, Spec: "hostNetwork: true"}.YAML()
	}
	leases := ruletest.Lease("kube-controller-manager", "@2s") + "\n---\n" + ruletest.Lease("kube-scheduler", "@2s")
	master := ruletest.Node("master", "taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]")
	byURL := func(name, policy, url string) string {
		return object("MutatingWebhookConfiguration", name,
			fmt.Sprintf("webhooks: [{name: %s.example, failurePolicy: %s, clientConfig: {url: %q}}]", name, policy, url))
	}
	busy := func(objects ...string) []string {
		return append(objects,
			object("APIService", "v1.apps", `spec: {}, status: {conditions: [{type: Available, status: "True"}]}`),
			object("APIService", "v1beta1.metrics.k8s.io", `spec: {group: metrics.k8s.io, version: v1beta1,
 service: {namespace: kube-system, name: metrics-server}}, status: {conditions: [{type: Available, status: "True"}]}`),
			app{Namespace: "kube-system", Name: "metrics-server", Pods: list(ruletest.Running, ruletest.Starting), Port: 443}.YAML(),
			app{Namespace: "shop", Name: "idle", Port: 80}.YAML(),
			object("Pod", "shop/evicted", "status: {phase: Failed, reason: Evicted}"),
			object("Pod", "shop/going, deletionTimestamp: @3s", "status: {phase: Running}"),
			object("PersistentVolumeClaim", "shop/waits-for-a-pod", "status: {phase: Pending}"),
			object("VolumeAttachment", "new, creationTimestamp: @4s", "spec: {nodeName: a}"),
			ruletest.Warning("Pod", "kube-system", "metrics-server-0", "FailedCreatePodSandBox", "while the node was starting"),
			notReadyNode("joining, creationTimestamp: @20s", "", "NetworkReady=false"))
	}
	run(t,
		check{name: "kubeadm", says: "too early to tell",
			objects: busy(master, ruletest.Node("a", ""), leases, coreDNS(ruletest.Running, ruletest.Running),
				daemon("kube-system", "kube-proxy"),
				object("Pod", "kube-system/etcd-master, ownerReferences: [{kind: Node, name: master, controller: true}]",
					`spec: {nodeName: master}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`))},
		check{name: "EKS", objects: busy(ruletest.Node("a", `providerID: "aws:///i-1"`), leases,
			coreDNS(ruletest.Running, ruletest.Running),
			daemon("kube-system", "aws-node"), byURL("pod-identity-webhook", "Ignore", "https://127.0.0.1:23443/mutate"),
			notReadyNode("scaled-in", "taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]", "Kubelet stopped posting"),
			object("Service", "kube-system/eks-extension-metrics-api", "spec: {ports: [{port: 443}]}"))},
		check{name: "GKE with Cloud DNS", says: "Cloud DNS", objects: busy(leases,
			ruletest.Node("a, labels: {cloud.google.com/gke-nodepool: default-pool}", `providerID: "gce://p/z/a"`),
			app{Namespace: "kube-system", Name: "kube-dns", Labels: "k8s-app: kube-dns", Port: 53}.YAML(),
			app{Namespace: "kube-system", Name: "kube-dns-autoscaler"}.YAML(),
			app{Kind: "DaemonSet", Namespace: "kube-system", Name: "nvidia-gpu-device-plugin"}.YAML(),
			byURL("warden-mutating", "Fail", "https://localhost:5443/webhook/warden-mutating"))},
		check{name: "OpenShift", objects: busy(master, ruletest.Node("a", ""), leases, daemon("openshift-dns", "node-resolver"),
			app{Kind: "DaemonSet", Namespace: "openshift-dns", Name: "dns-default", Pods: one, Port: 53}.YAML(),
			object("Pod", "openshift-etcd/installer-3-master", "status: {phase: Failed}"),
			object("PodDisruptionBudget", "openshift-etcd/etcd-guard-pdb",
				"spec: {selector: {}}, status: {expectedPods: 3, desiredHealthy: 2}"),
			object("config.openshift.io/v1 ClusterOperator", "dns", `status: {conditions: [{type: Available, status: "True"},
 {type: Degraded, status: "False"}, {type: Progressing, status: "True"}, {type: Upgradeable, status: "False"}]}`))},
		check{name: "k3s", says: "they hold no leases",
			objects: busy(ruletest.Node("a", `providerID: "k3s://a"`), coreDNS(ruletest.Running),
				object("Pod", "kube-system/helm-install-traefik, ownerReferences: [{kind: Job, name: helm-install-traefik, controller: "+
					"true}]",
					"status: {phase: Succeeded, containerStatuses: [{name: helm, restartCount: 2, lastState: {terminated: {exitCode: "+
						"1}}}]}"))},
	)
}

func TestABadAnswerIsNotChecked(t *testing.T) {
	const page = `{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"1",%s},"items":[%s]}`
	var cursor atomic.Int64
	for name, answer := range map[string]http.HandlerFunc{
		"an empty object":   ruletest.Text(200, "{}"),
		"a web page":        ruletest.Text(200, "<html>Sign in</html>"),
		"a null item":       ruletest.Text(200, fmt.Sprintf(page, `"continue":""`, "null")),
		"a repeated cursor": ruletest.Text(200, fmt.Sprintf(page, `"continue":"same"`, "")),
		"a repeated page": func(w http.ResponseWriter, r *http.Request) {
			ruletest.Text(200, fmt.Sprintf(page, fmt.Sprintf(`"continue":"%d"`, cursor.Add(1)), `{"metadata":{"name":"a"}}`))(w, r)
		},
		"no end": func(w http.ResponseWriter, _ *http.Request) {
			blanks := bytes.Repeat([]byte(" "), 1<<20)
			for range 300 {
				if _, err := w.Write(blanks); err != nil {
					return
				}
			}
			t.Error("all 300 MiB were read")
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := ruletest.Cluster{Paths: paths{"/api/v1/nodes": answer}}.Start(t)
			s := survey.Take(t.Context(), server.Systems, rules.All(), time.Minute)
			if !s.Incomplete() || slices.Contains(s.Checked, "nodes") || len(s.Diagnoses) > 0 {
				t.Errorf("checked %v, and not %v; found %v", s.Checked, s.NotChecked, findings(s))
			}
		})
	}
}

func TestOnlyAnAPIServersAnswerShowsThatItIsReady(t *testing.T) {
	for body, checked := range map[string]bool{"ok": true, "[+]ping ok\nreadyz check passed\n": true, "{}": false, "": false} {
		server := ruletest.Cluster{Paths: paths{"/readyz": ruletest.Text(200, body)}}.Start(t)
		s := survey.Take(t.Context(), server.Systems, rules.All(), time.Minute)
		if slices.Contains(s.Checked, "control-plane") != checked || len(s.Diagnoses) > 0 {
			t.Errorf("for %q: checked %v, and not %v; found %v", body, s.Checked, s.NotChecked, findings(s))
		}
	}
}
