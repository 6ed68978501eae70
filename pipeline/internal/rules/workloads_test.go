package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

func refusedPods(message string) string {
	return fmt.Sprintf(`conditions: [{type: ReplicaFailure, status: "True", message: %q}]`, message)
}

func TestWorkloads(t *testing.T) {

	withStatus := func(status string) string {
		return app{Namespace: "shop", Name: "web", Pods: one, Status: status}.YAML()
	}
	tenant := list("workload-unavailable shop/web (workload)")
	const restartedOnce = ruletest.Starting + ", restartCount: 1, lastState: {terminated: {exitCode: 137}}"
	noSandbox := func(name string) string {
		return app{Namespace: "shop", Name: name, Pods: list(ruletest.Creating)}.YAML() + "\n---\n" +
			ruletest.Warning("Pod", "shop", name+"-0", "FailedCreatePodSandBox", "no IP addresses available")
	}
	pending := object("Pod", "shop/web, creationTimestamp: @20s",
		`status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", message: Insufficient cpu}]}`)
	const quota = "exceeded quota: team, requested: pods=1"
	run(t,
		check{name: "crashing", objects: list(web(ruletest.Crashing, ruletest.Crashing)), want: tenant, says: "tenants' own"},
		check{name: "starting", objects: list(web(ruletest.Starting, ruletest.Creating, restartedOnce))},
		check{name: "never ready", objects: list(strings.ReplaceAll(web(ruletest.Starting), "@5s", "@10m")), want: tenant},
		check{name: "no room", objects: list(pending, ruletest.Node("a", "")), want: tenant, says: "Insufficient cpu"},
		check{name: "a node is on its way", objects: list(pending, ruletest.Node("a", `providerID: "aws:///i-1"`))},
		check{name: "no network", objects: list(noSandbox("web")), want: list("workload-unavailable shop/web")},
		check{name: "no network for many", objects: list(noSandbox("web"), noSandbox("db")), want: list("pod-network-failing pods")},
		check{
			name: "past its deadline", objects: list(withStatus("conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]")),
			want: list("rollout-stuck shop/web (workload)"),
		},
		check{
			name: "a Job is refused", want: list("workload-unavailable shop/run (workload)"), says: "exceeded quota",
			objects: list(object("Job", "shop/run", ""), ruletest.Warning("Job", "shop", "run", "FailedCreate", quota)),
		},
		check{name: "a full quota", objects: list(withStatus("replicas: 1, updatedReplicas: 1, " + refusedPods(quota))), want: tenant},
		check{name: "no surge", objects: list(withStatus("replicas: 1, " + refusedPods(quota))),
			want: list("quota-blocks-surge shop/team (workload)")},
		check{
			name: "out of memory", objects: list(web(strings.Replace(ruletest.Crashing, "reason: Error", "reason: OOMKilled", 1))),
			want: list("operator-oom shop/web (workload)"),
		},
	)
}

func TestManyNamespacesBlocked(t *testing.T) {
	namespaces := list("a", "b", "c")
	denied := func(messages ...string) (objects []string) {
		for i, message := range messages {
			objects = append(objects, app{Namespace: namespaces[i], Name: "web", Missing: 1, Status: refusedPods(message)}.YAML())
		}
		return objects
	}
	pulling := func(problems ...string) (objects []string) {
		for i, problem := range problems {
			objects = append(objects, app{Namespace: namespaces[i], Name: "web", Pods: list(ruletest.NoImage)}.YAML(),
				ruletest.Warning("Pod", namespaces[i], "web-0", "Failed", `Failed to pull image "web:503": `+problem))
		}
		return objects
	}
	const (
		hook    = `admission webhook "policy.example" denied the request: `
		policy  = "ValidatingAdmissionPolicy 'strict' with binding 'all' denied request: no"
		timeout = "dial tcp 192.0.2.1:443: i/o timeout"
	)
	unknown := func(host string) string { return "dial tcp: lookup " + host + ": no such host" }
	tenants := list("workload-unavailable a/web (workload)", "workload-unavailable b/web (workload)",
		"workload-unavailable c/web (workload)")
	pulls := list("many-namespaces-blocked image-pulls")
	run(t,
		check{name: "one rule of a webhook", want: list("many-namespaces-blocked policy.example"),
			objects: denied(hook+"Pod/a/web-x1 in a: no owner", hook+"Pod/b/web-y2 in b: no owner", hook+"Pod/c/web-z3 in c: no owner")},
		check{name: "three rules of a webhook", objects: denied(hook+"no owner", hook+"runs as root", hook+"no limits"), want: tenants},
		check{name: "one policy", objects: denied(policy, policy, policy), want: list("many-namespaces-blocked strict")},
		check{name: "two namespaces", objects: denied(policy, policy, hook), want: tenants},
		check{name: "three constraints", objects: denied(hook+"[x] no", hook+"[y] no", hook+"[z] no"), want: tenants},
		check{name: "the network", objects: pulling(timeout, "429 Too Many Requests", "503 Service Unavailable"), want: pulls,
			says: timeout},
		check{name: "one registry is unknown", objects: pulling(unknown("r"), unknown("r"), unknown("r")), want: pulls},
		check{name: "three mistyped registries", objects: pulling(unknown("x"), unknown("y"), unknown("z")), want: tenants},
		check{name: "three mistyped tags", objects: pulling("not found", "not found", "not found"), want: tenants},
	)
}

func TestPodSecurity(t *testing.T) {
	refusal := ruletest.Warning("DaemonSet", "net", "agent", "FailedCreate", `violates PodSecurity "baseline:latest": host namespaces`)
	agent := func(missing int) string {
		return app{Kind: "DaemonSet", Namespace: "net", Name: "agent", Pods: one, Missing: missing}.YAML()
	}
	run(t,
		check{name: "a pod is missing", objects: list(agent(1), refusal), want: list("psa-blocks-recreation net")},
		check{name: "the event is old news", objects: list(agent(0), refusal)},
	)
}

func TestStatefulSetRollback(t *testing.T) {
	set := func(update string) []string {
		return list(app{
			Kind: "StatefulSet", Namespace: "shop", Name: "db", Pods: list(ruletest.NoImage),
			Labels: "controller-revision-hash: bad", Status: "currentRevision: good, updateRevision: " + update,
		}.YAML())
	}
	run(t,
		check{name: "reverted", objects: set("good"), want: list("statefulset-stuck-rollback shop/db (workload)"),
			says: "delete pod -n shop db-0"},
		check{name: "not reverted", objects: set("bad"), want: list("workload-unavailable shop/db (workload)")},
	)
}

func TestCronJobs(t *testing.T) {
	job := func(last string) string {
		return object("CronJob", "shop/backup", `spec: {schedule: "0 * * * *", concurrencyPolicy: Forbid},
 status: {active: [{name: run}], lastScheduleTime: `+last+"}")
	}
	sidecar := object("Pod", "shop/run, ownerReferences: [{kind: Job, name: run, controller: true}]",
		`spec: {nodeName: a, restartPolicy: Never},
 status: {phase: Running, containerStatuses: [{name: work, state: {terminated: {exitCode: 0}}}, {name: proxy, state: {running: {}}}]}`)
	stuck := list("cronjob-forbid-stuck shop/backup (workload)")
	run(t,
		check{name: "slow", objects: list(job("@2h"))},
		check{name: "a sidecar", objects: list(job("@2h"), sidecar), want: stuck, says: "proxy goes on"},
		check{name: "many skipped", objects: list(job("@5h")), want: stuck},
	)
}

func TestDeletions(t *testing.T) {
	namespace := func(conditions string) string {
		return object("Namespace", "old, deletionTimestamp: @5s", "status: {conditions: ["+conditions+"]}")
	}
	held := list(object("CustomResourceDefinition", "lbs.example.com", ""),
		namespace(`{type: NamespaceFinalizersRemaining, status: "True", message: m},
 {type: NamespaceContentRemaining, status: "True", message: "Some resources are remaining: lbs.example.com has 1 resource instances"}`),
		object("ClusterRole", "lb", `rules: [{apiGroups: [example.com], resources: ["*"], verbs: ["*"]}]`),
		object("ClusterRoleBinding", "lb", "roleRef: {kind: ClusterRole, name: lb}, subjects: [{kind: ServiceAccount, namespace: ops, "+
			"name: default}]"))
	claim := object("PersistentVolumeClaim", "shop/data, deletionTimestamp: @5s", "spec: {volumeName: pv}")
	user := app{Namespace: "shop", Name: "db", Pods: one, Spec: "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"}.YAML()
	run(t,
		check{name: "on its way", objects: list(namespace(""), claim)},
		check{name: "an error", objects: list(namespace(`{type: NamespaceDeletionContentFailure, status: "True", message: m}`)),
			want: list("deletion-stuck old")},
		check{name: "a pod", objects: list(object("Pod", "shop/web, deletionTimestamp: @9m", "")),
			want: list("deletion-stuck shop/web (workload)")},
		check{name: "no operator", objects: held, want: list("operator-removed-first old")},
		check{name: "its operator is at work", objects: append(held, app{Namespace: "ops", Name: "lb", Pods: one}.YAML())},
		check{name: "a claim in use", objects: list(claim, user), want: list("pvc-deleted-in-use shop/data (workload)"), says: "Retain"},
	)
}
