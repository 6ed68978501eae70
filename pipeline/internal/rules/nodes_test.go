package rules_test

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

func notReadyNode(name, spec, message string) string {
	return object("Node", name, `spec: {`+spec+`},
 status: {conditions: [{type: Ready, status: "False", lastTransitionTime: @9s, message: `+message+`}]}`)
}

func TestNodes(t *testing.T) {
	var many []string
	for _, name := range list("a", "b", "c", "d", "e") {
		many = append(many, notReadyNode(name, "", "PLEG is not healthy"),
			app{Namespace: "kube-system", Name: name, Pods: list(ruletest.Crashing)}.YAML())
	}
	silent := object("Lease", "kube-node-lease/a", "spec: {leaseDurationSeconds: 40, renewTime: @2m}")
	full := object("Node", "a", `status: {conditions: [{type: Ready, status: "True"}, {type: DiskPressure, status: "True"}]}`)
	cordoned := func(since string) string {
		return ruletest.Node("a", "unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule, "+
			"timeAdded: "+since+"}]")
	}
	waiting := object("Pod", "shop/web",
		`status: {conditions: [{type: PodScheduled, status: "False", message: 1 node(s) were unschedulable}]}`)
	waitingSince := func(since string) string {
		return object("Pod", "shop/web", `status: {conditions: [{type: PodScheduled, status: "False", lastTransitionTime: `+since+`,
 message: "1 node(s) were unschedulable, 1 Insufficient cpu"}]}`)
	}
	spare := ruletest.Node("b", "")
	running := list(ruletest.Node("a", ""), app{Namespace: "shop", Name: "web", Pods: one}.YAML())
	logsFailed := ruletest.Metrics(`apiserver_request_total{resource="pods",subresource="log",code="500"} 2`)
	run(t,
		check{name: "not ready", objects: many[:2], want: list("node-not-ready a"), says: "PLEG"},
		check{name: "many are one finding", objects: many, want: list("node-not-ready nodes"), says: "5 of 5 nodes"},
		check{name: "joining", objects: list(notReadyNode("a, creationTimestamp: @30s", "", "NetworkReady=false"))},
		check{name: "rebooting", objects: list(notReadyNode("a", "unschedulable: true", "shutting down"), ruletest.Node("b", ""))},
		check{name: "a silent kubelet", objects: list(ruletest.Node("a", ""), silent), want: list("node-not-ready a")},
		check{name: "a full disk", objects: list(full), want: list("node-under-pressure a")},
		check{name: "all cordoned for a moment", objects: list(cordoned("@5s"))},
		check{name: "all cordoned for long", objects: list(cordoned("@1h")), want: list("nodes-unschedulable nodes")},
		check{name: "a pod waits for a cordoned node", objects: list(cordoned("@5s"), waiting), want: list("nodes-unschedulable nodes")},
		check{name: "a pod waited before the cordon", objects: list(cordoned("@5m"), spare, waitingSince("@9h")),
			want: list("workload-unavailable shop/web (workload)")},
		check{name: "a pod waits since the cordon", objects: list(cordoned("@5m"), spare, waitingSince("@4m")),
			want: list("nodes-unschedulable nodes")},
		check{name: "a pod waited before, and no node is left", objects: list(cordoned("@5m"), waitingSince("@9h")),
			want: list("nodes-unschedulable nodes")},
		check{name: "logs failed once", objects: running, paths: paths{"/metrics": logsFailed}},
		check{
			name: "logs fail", objects: running, want: list("kubelet-unreachable kubelets"), says: "No agent available",
			paths: paths{"/metrics": logsFailed, "/api/v1/namespaces/shop/pods/web-0/log": ruletest.Refusal(500, "", "No agent available")},
		},
	)
}

func TestAgentsDuringMaintenance(t *testing.T) {
	agent := app{Kind: "DaemonSet", Namespace: "kube-system", Name: "agent", Pods: list(ruletest.Starting)}.YAML()
	with := func(ready, since string) []string {
		node := object("Node", "a",
			`spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: "`+ready+`", lastTransitionTime: `+since+`}]}`)
		return list(node, ruletest.Node("b", ""), strings.ReplaceAll(agent, "@5s", "@9h"))
	}
	run(t,
		check{name: "its node is rebooting", objects: with("Unknown", "@8m")},
		check{name: "its node is just back", objects: with("True", "@10s")},
		check{name: "its node stays away", objects: with("Unknown", "@20m"), want: list("node-not-ready a")},
		check{name: "its node is fine", objects: with("True", "@1h"), want: list("workload-unavailable kube-system/agent")},
	)
}

func TestDrains(t *testing.T) {
	with := func(spec, status string, pods ...string) []string {
		return list(ruletest.Node("a", "unschedulable: true"), ruletest.Node("b", ""),
			app{Namespace: "shop", Name: "web", Pods: pods}.YAML(),
			object("PodDisruptionBudget", "shop/budget", "spec: {selector: {matchLabels: {app: web}}, "+spec+"}, status: {"+status+"}"))
	}
	const strict, usedUp = "expectedPods: 1, desiredHealthy: 1, currentHealthy: 1", "expectedPods: 2, desiredHealthy: 1"
	run(t,
		check{name: "a singleton", objects: with("", strict, ruletest.Running), want: list("pdb-blocks-drain shop/budget")},
		check{name: "no drain", objects: with("", strict, ruletest.Running)[1:]},
		check{name: "broken pods", objects: with("", usedUp, ruletest.Crashing, ruletest.Crashing),
			want: list("pdb-crashloop shop/budget")},
		check{
			name: "broken pods that may go", objects: with("unhealthyPodEvictionPolicy: AlwaysAllow", usedUp, ruletest.Crashing),
			want: list("workload-unavailable shop/web (workload)"),
		},
		check{name: "a replacement starts", objects: with("", usedUp+", currentHealthy: 1", ruletest.Running, ruletest.Creating)},
		check{name: "a new replacement waits for a cordoned node", want: list("nodes-unschedulable nodes"),
			objects: append(with("", usedUp+", currentHealthy: 1", ruletest.Running), object("Pod",
				"shop/web-new, creationTimestamp: @5s, labels: {app: web}",
				`status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", message: 2 node(s) were unschedulable}]}`))},
		check{name: "a replacement fails", objects: with("", usedUp+", currentHealthy: 1", ruletest.Running, ruletest.NoImage),
			want: list("drain-stuck a")},
	)
}

func TestADrainThatMayPass(t *testing.T) {
	cordoned := func(since string) string {
		return ruletest.Node("a", "unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule, "+
			"timeAdded: "+since+"}]")
	}
	scaledIn := func(ago time.Duration) string {
		const form = `taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule, value: "%d"}]`
		return ruletest.Node("a", fmt.Sprintf(form, ruletest.Now.Add(-ago).Unix()))
	}
	budget := func(metadata, label string) string {
		return object("PodDisruptionBudget", "shop/budget, "+metadata,
			"spec: {selector: {matchLabels: {"+label+"}}}, status: {expectedPods: 1, desiredHealthy: 1, currentHealthy: 1}")
	}
	with := func(objects ...string) []string { return append(objects, ruletest.Node("b", "")) }
	const owned = "ownerReferences: [{kind: Database, name: web, controller: true}]"
	plain, operators := budget("", "app: web"), budget(owned, "app: web")
	web := app{Namespace: "shop", Name: "web", Pods: one}.YAML()
	surging := func(state string) string {
		two := app{Namespace: "shop", Name: "web", Pods: list(ruletest.Running, state)}
		return strings.Replace(two.YAML(), "replicas: 2", "replicas: 1", 1)
	}
	short := app{Namespace: "shop", Name: "web", Pods: one, Missing: 1}
	refused := short
	refused.Status = `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: no room}]`
	primary := strings.Replace(short.YAML(), "pod-template-hash: hash,", "pod-template-hash: hash, role: primary,", 1)
	custom := strings.ReplaceAll(app{Kind: "Database", Namespace: "shop", Name: "web", Pods: one}.YAML(), "apps/v1", "db.example/v1")
	noneHealthy := strings.Replace(plain, "currentHealthy: 1", "currentHealthy: 0", 1)
	only := func(state string) string { return app{Namespace: "shop", Name: "web", Pods: list(state)}.YAML() }
	blocked := list("pdb-blocks-drain shop/budget")
	const waits = "an operator may be about to move pod web-0"
	run(t,
		check{name: "nothing can lift it", objects: with(cordoned("@1s"), web, plain), want: blocked},
		check{name: "a surge starts", objects: with(cordoned("@1h"), surging(ruletest.Creating), plain)},
		check{name: "a surge fails", objects: with(cordoned("@1s"), surging(ruletest.NoImage), plain), want: list("drain-stuck a")},
		check{name: "a replacement is not made yet", objects: with(cordoned("@1h"), short.YAML(), plain)},
		check{name: "a replacement is refused", objects: with(cordoned("@1s"), refused.YAML(), plain), want: list("drain-stuck a"),
			says: "cannot be created: no room"},
		check{name: "an operator's budget", objects: with(cordoned("@1m"), web, operators), says: waits},
		check{name: "an operator's budget, for long", objects: with(cordoned("@6m"), web, operators), want: blocked},
		check{name: "an operator's pod", objects: with(cordoned("@1m"), custom, plain), says: waits},
		check{name: "a primary", objects: with(cordoned("@1m"), primary, budget("", "role: primary")), says: waits},
		check{name: "a primary, for long", objects: with(cordoned("@6m"), primary, budget("", "role: primary")), want: blocked},
		check{name: "an autoscaler", objects: with(scaledIn(time.Minute), web, operators), says: waits},
		check{name: "an autoscaler, for long", objects: with(scaledIn(time.Hour), web, operators), want: blocked},
		check{name: "the only pod is starting", objects: with(cordoned("@1s"), only(ruletest.Starting), noneHealthy)},
		check{name: "the only pod is between crashes", want: list("pdb-crashloop shop/budget"),
			objects: with(cordoned("@1s"), only(ruletest.Starting+", restartCount: 1"), noneHealthy)},
	)
}

func TestKubeletRequests(t *testing.T) {
	request := func(name string, hosts ...string) string {
		_, key, _ := ed25519.GenerateKey(nil)
		encoded, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:a"}, hosts, nil)
		if err != nil {
			t.Fatal(err)
		}
		return object("CertificateSigningRequest", name,
			`spec: {signerName: kubernetes.io/kubelet-serving, username: "system:node:a",
 request: `+base64.StdEncoding.EncodeToString(encoded)+"}")
	}
	objects := list(ruletest.Node("a", ""), app{Namespace: "shop", Name: "web", Pods: one}.YAML(), request("own", "a"),
		request("planted", "a", "b"))
	noLogs := paths{"/api/v1/namespaces/shop/pods/web-0/log": ruletest.Refusal(500, "", "remote error: tls: internal error")}
	run(t,
		check{name: "logs fail", objects: objects, paths: noLogs, want: list("kubelet-csr-pending kubernetes.io/kubelet-serving"),
			says: "approve own\n"},
		check{name: "the old certificate lasts", objects: objects},
	)
}
