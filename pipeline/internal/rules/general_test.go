package rules_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// event is a Normal event unless more says otherwise.
func event(name, kind, about, reason, message, more string) string {
	namespace, own, _ := strings.Cut(about, "/")
	const form = "involvedObject: {kind: %s, namespace: %s, name: %s}, reason: %s, message: %q, %s"
	return object("Event", namespace+"/"+name, fmt.Sprintf(form, kind, namespace, own, reason, message, more))
}

func web(pods ...string) string { return app{Namespace: "shop", Name: "web", Pods: pods}.YAML() }

func TestWhatEventsSayOfAPod(t *testing.T) {
	const killed = "ready: false, restartCount: 4, state: {running: {startedAt: @20s}}, " +
		"lastState: {terminated: {exitCode: 137, startedAt: @70s, finishedAt: @21s}}"
	liveness := ruletest.Warning("Pod", "shop", "web-0", "Unhealthy", "Liveness probe failed: connection refused")
	kill := func(at string) string {
		return event("kill", "Pod", "shop/web-0", "Killing", "Container main failed liveness probe, will be restarted", "lastTimestamp: "+at)
	}
	readiness := func(answer string) string {
		return ruletest.Warning("Pod", "shop", "web-0", "Unhealthy", "Readiness probe failed: "+answer)
	}
	const up = "ready: false, state: {running: {startedAt: @1h}}"
	lost := func(objects string) string {
		objects = strings.ReplaceAll(objects, "creationTimestamp: @5s", "creationTimestamp: @1h")
		return strings.ReplaceAll(objects, `conditions: [{type: Ready, status: "False"}]`,
			`startTime: @1h, conditions: [{type: Ready, status: "False", lastTransitionTime: @9s}]`)
	}
	tenant := list("workload-unavailable shop/web (workload)")
	run(t,
		check{name: "a liveness kill", objects: list(web(killed), liveness, kill("@25s")), want: tenant,
			says: "fails its liveness probe. It last ran for 49s, and has had 4 restarts: Unhealthy: Liveness probe failed"},
		check{name: "a crash long after a kill", objects: list(web(strings.Replace(killed, "137", "1", 1)), liveness, kill("@9m")), want: tenant,
			says: "keeps crashing"},
		check{name: "it has outlived its last run", objects: list(web(strings.NewReplacer("false", "true", "@20s", "@9m").Replace(killed)),
			liveness, kill("@25s")), says: "no findings in"},
		check{name: "a clean exit is no crash", objects: list(web(strings.Replace(ruletest.Crashing, "exitCode: 1", "exitCode: 0", 1))),
			want: tenant, says: "ends with status 0"},
		check{name: "a slow start", objects: list(web(ruletest.Starting), readiness("connection refused")), says: "pending: shop/web"},
		check{name: "a wrong path", objects: list(web(ruletest.Starting), readiness("statuscode: 404")), want: tenant, says: "404"},
		check{name: "every pod lost its readiness", objects: list(lost(web(up)), readiness("503")), want: tenant, says: "ready until 9s ago"},
		check{name: "one of two did", objects: list(lost(web(up, ruletest.Running)), readiness("503")), says: "too early to tell"},
		check{name: "a refused pull", want: tenant, says: "Pod shop/web-0 > Secret shop/login", objects: list(
			app{Namespace: "shop", Name: "web", Pods: list(ruletest.NoImage), Spec: "imagePullSecrets: [{name: login}]"}.YAML(),
			ruletest.Warning("Pod", "shop", "web-0", "Failed", "Failed to pull image: 401 Unauthorized"))},
	)
}

func TestPodsThatAreGone(t *testing.T) {
	unscheduled := strings.Replace(web(ruletest.Creating), `{nodeName: a, `, `{`, 1)
	unscheduled = strings.Replace(unscheduled, `{type: Ready, status: "False"}`, `{type: PodScheduled, status: "False", message: No room}`, 1)
	newcomer := app{Namespace: "batch", Name: "big", Pods: one, Spec: "priorityClassName: high"}.YAML()
	preempted := func(pod, at string) string {
		return event(pod, "Pod", "shop/web-hash-"+pod, "Preempted", "Preempted by pod 1 on node a",
			"related: {kind: Pod, namespace: batch, name: big-0}, lastTimestamp: "+at)
	}
	evicted := event("e", "Pod", "shop/web-hash-x", "Evicted", "The node was low on resource: ephemeral-storage",
		"type: Warning, source: {host: a}, lastTimestamp: @6s")
	full := object("Node", "a", `status: {conditions: [{type: Ready, status: "True"}, {type: DiskPressure, status: "True"}]}`)
	run(t,
		check{name: "preempted", objects: list(unscheduled, newcomer, preempted("x", "@6s")), want: list("workload-unavailable shop/web"),
			says: "was preempted (Preempted by pod 1 on node a) for a pod of Deployment batch/big, which has PriorityClass high"},
		check{name: "preempted long before", objects: list(unscheduled, newcomer, preempted("x", "@40m")),
			want: list("workload-unavailable shop/web (workload)")},
		check{name: "once, and replaced", objects: list(web(ruletest.Running), newcomer, preempted("x", "@6s"))},
		check{name: "again and again", objects: list(web(ruletest.Running), newcomer, preempted("x", "@6s"), preempted("w", "@1m"), preempted("z", "@3m")),
			want: list("pods-displaced shop/web (workload)"), says: "lost 3 of its pods in the last 3m"},
		check{name: "evicted", objects: list(unscheduled, evicted, full), want: list("node-under-pressure a"), says: "low on resource"},
	)
}

func definition(kind string) string {
	return object("CustomResourceDefinition", strings.ToLower(kind)+"s.example.com", fmt.Sprintf(`spec: {group: example.com, names: {kind: %s},
 versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {properties: {status: {}}}}}]}`, kind))
}

func TestCustomResources(t *testing.T) {
	found := list("resource-not-ready shop/db (workload)")
	for name, c := range map[string]struct {
		body, says string
		want       []string
	}{
		"ready":          {`status: {conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "False"}]}`, "no findings", nil},
		"on its way":     {`status: {conditions: [{type: Ready, status: "False", reason: Creating, lastTransitionTime: @9s}]}`, "pending: shop/db", nil},
		"never there":    {`status: {conditions: [{type: Ready, status: "False", reason: Creating, lastTransitionTime: @9m}]}`, "for 9m", found},
		"an error":       {`status: {conditions: [{type: Ready, status: "False", message: access denied, lastTransitionTime: @1s}]}`, "denied", found},
		"stalled":        {`status: {conditions: [{type: Stalled, status: "True", lastTransitionTime: @1s}]}`, "Stalled=True", found},
		"suspended":      {`spec: {suspend: true}, status: {conditions: [{type: Ready, status: "False"}]}`, "no findings", nil},
		"stopped":        {`status: {conditions: [{type: Ready, status: "False", reason: Stopped}]}`, "no findings", nil},
		"an old run":     {`status: {conditions: [{type: Succeeded, status: "False", lastTransitionTime: @5h}]}`, "no findings", nil},
		"Argo CD":        {`status: {health: {status: Degraded}}`, "it is Degraded", found},
		"a route":        {`status: {parents: [{conditions: [{type: ResolvedRefs, status: "False", reason: BackendNotFound}]}]}`, "NotFound", found},
		"fields misused": {`spec: {paused: "no"}, status: {health: green, conditions: 3, phase: Error}`, "it is Error", found},
	} {
		run(t, check{name: name, objects: list(definition("Database"), object("example.com/v1 Database", "shop/db", c.body)),
			want: c.want, says: c.says, asksFirst: list("databases.example.com")})
	}
	broken := list(definition("Database"))
	for i := range 5 {
		broken = append(broken, object("example.com/v1 Database", fmt.Sprint("kube-system/db", i), "status: {phase: Degraded}"))
	}
	run(t,
		check{name: "many", objects: broken, want: list("resource-not-ready kube-system/db0"), says: "4 more", asksFirst: list("databases.example.com")},
		check{name: "no right", objects: broken, mayNotList: "databases", says: "you may not list: databases.example.com"},
		check{name: "its finalizer stays", want: list("deletion-stuck shop/db (workload)"), says: "example.com/backup", asksFirst: list("databases.example.com"),
			objects: list(definition("Database"), object("example.com/v1 Database", "shop/db, deletionTimestamp: @9m, finalizers: [example.com/backup]", ""))},
	)
}

func TestObjectsThatMultiply(t *testing.T) {
	many := func(count int, one func(i int) string) (objects []string) {
		for i := range count {
			objects = append(objects, one(i))
		}
		return objects
	}
	leak := func(newest int) []string {
		return many(200, func(i int) string {
			return object("ConfigMap", fmt.Sprintf("shop/state-%d, creationTimestamp: @%dm", i, newest+i), "")
		})
	}
	set := func(name, labels string) string {
		return object("ReplicaSet", "shop/"+name+", labels: {app: web}, ownerReferences: [{kind: Deployment, name: web, uid: u, controller: true}]",
			"spec: {template: {metadata: {labels: {app: web, "+labels+"}}, spec: {containers: [{name: main, image: web, ports: [{containerPort: 0}]}]}}}")
	}
	colliding := strings.Replace(app{Namespace: "shop", Name: "web", Pods: one, Status: "collisionCount: 20"}.YAML(), "uid: u}", "uid: u, generation: 2}", 1)
	sets := append(many(20, func(i int) string { return set(fmt.Sprint("web-", i), "cost: retail") }), colliding)
	policy := object("admissionregistration.k8s.io/v1 MutatingWebhookConfiguration", "cost", "webhooks: [{name: cost.example, failurePolicy: Ignore, "+
		"clientConfig: {url: u}, rules: [{resources: [replicasets]}]}]")
	refused := many(20, func(i int) string {
		return object("Pod", fmt.Sprintf("shop/agent-%d, creationTimestamp: @%ds, ownerReferences: [{kind: DaemonSet, name: agent, controller: true}]", i, i),
			"status: {phase: Failed, reason: OutOfcpu}")
	})
	run(t,
		check{name: "a leak", objects: leak(0), want: list("objects-multiplying shop/state-"), says: "200 objects of kind ConfigMap"},
		check{name: "a leak that has stopped", objects: leak(30)},
		check{name: "the controller is at work, and has not stalled", objects: append(sets[:21:21], policy), want: list("objects-multiplying shop/web"),
			says: "suspect:  MutatingWebhookConfiguration cost (admits replicasets in shop)"},
		check{name: "a ReplicaSet fits at last", objects: append(sets[:21:21], set("web-good", ""))},
		check{name: "pods that the kubelet refuses", objects: refused, want: list("objects-multiplying shop/agent"), says: "OutOfcpu"},
	)
}

func writes(entries ...string) string { return "managedFields: [" + strings.Join(entries, ", ") + "]" }

// write is an entry of managedFields, for one field.
func write(manager, at string, path ...string) string {
	fields := "{}"
	for i := len(path) - 1; i >= 0; i-- {
		fields = fmt.Sprintf("{%q: %s}", "f:"+path[i], fields)
	}
	return fmt.Sprintf("{manager: %s, operation: Update, time: %s, fieldsType: FieldsV1, fieldsV1: %s}", manager, at, fields)
}

func TestContestedFields(t *testing.T) {
	edited := strings.Replace(app{Namespace: "shop", Name: "web", Pods: one, Status: "observedGeneration: 40"}.YAML(), "uid: u}",
		"uid: u, generation: 40, "+writes(write("argocd", "@1s", "spec", "replicas"))+"}", 1)
	repeated := func(kind, reason, message string) string {
		return event(strings.ReplaceAll(message, " ", ""), kind, "shop/web", reason, message, "count: 9, firstTimestamp: @9m, lastTimestamp: @9s")
	}
	swings := list(edited, repeated("Deployment", "ScalingReplicaSet", "Scaled up replica set web-1 from 1 to 4"),
		repeated("Deployment", "ScalingReplicaSet", "Scaled down replica set web-1 from 4 to 1"),
		repeated("HorizontalPodAutoscaler", "SuccessfulRescale", "New size: 4"))
	heldInTurn := func(managers ...string) paths {
		var reads atomic.Int64
		return paths{"/apis/apps/v1/namespaces/shop/deployments/web": func(w http.ResponseWriter, r *http.Request) {
			const form = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web",
"creationTimestamp":"2024-01-01T00:00:00Z","namespace":"shop","uid":"u","managedFields":[{"manager":%q,"fieldsV1":{"f:spec":{"f:replicas":{}}}}]}}`
			ruletest.Text(200, fmt.Sprintf(form, managers[int(reads.Add(1))%len(managers)]))(w, r)
		}}
	}
	found := list("field-contested shop/web (workload)")
	run(t,
		check{name: "an autoscaler is undone", objects: swings, want: found, says: "now held by argocd; HorizontalPodAutoscaler web has rescaled 9 times"},
		check{name: "an autoscaler follows the load", objects: append(swings[:4:4], repeated("HorizontalPodAutoscaler", "SuccessfulRescale", "New size: 1"))},
		check{name: "back and forth", objects: list(edited), paths: heldInTurn("argocd", "operator"), want: found, says: "from argocd to operator to argocd"},
		check{name: "taken over once", objects: list(edited), paths: heldInTurn("operator")},
	)
}

func TestOrdinaryOutages(t *testing.T) {
	served := app{Namespace: "shop", Name: "web", Pods: one, Port: 80}.YAML()
	unserved := strings.NewReplacer("selector: {app: web}, ports", "selector: {app: wbe}, ports", "{ready: true}", "{ready: false}").Replace(served)
	misrouted := list("service-misrouted shop/web (workload)")
	run1 := func(name, age, end string) string {
		return object("Job", "shop/"+name+", creationTimestamp: "+age+", ownerReferences: [{kind: CronJob, name: backup, controller: true}]",
			`status: {conditions: [{type: `+end+`, status: "True", reason: BackoffLimitExceeded, lastTransitionTime: `+age+`}]}`)
	}
	autoscaler := func(last string) []string {
		return list(event("e", "HorizontalPodAutoscaler", "shop/web", "FailedGetResourceMetric", "missing request for cpu",
			"type: Warning, count: 9, firstTimestamp: @10m, lastTimestamp: "+last))
	}
	node := func(condition string) []string {
		return list(object("Node", "a", `status: {conditions: [{type: Ready, status: "True"}, `+condition+`]}`))
	}
	logins := func(refused string) paths {
		return paths{"/metrics": ruletest.Metrics(`authentication_attempts{result="error"} ` + refused)}
	}
	run(t,
		check{name: "a mistyped selector", objects: list(unserved), want: misrouted, says: "app=wbe matches no pod"},
		check{name: "a Service left over", objects: list(web(ruletest.Running), object("Service", "shop/old", "spec: {selector: {app: old}}"))},
		check{name: "a port that has no such name", objects: list(strings.Replace(served, "targetPort: 80", "targetPort: http", 1)), want: misrouted},
		check{name: "a port that was never declared", objects: list(strings.Replace(served, "targetPort: 80", "targetPort: 81", 1))},
		check{name: "the last run failed", objects: list(run1("a", "@5h", "Complete"), run1("b", "@2h", "Failed")),
			want: list("job-failed shop/backup (workload)"), says: "BackoffLimitExceeded"},
		check{name: "an earlier run failed", objects: list(run1("a", "@5h", "Failed"), run1("b", "@2h", "Complete"))},
		check{name: "an autoscaler is blind", objects: autoscaler("@9s"), want: list("warnings-repeating shop/web (workload)"), says: "missing request"},
		check{name: "an autoscaler was blind", objects: autoscaler("@8m")},
		check{name: "a deadlock", objects: node(`{type: KernelDeadlock, status: "True"}`), want: list("node-problem a")},
		check{name: "a fact", objects: node(`{type: EtcdIsVoter, status: "True"}, {type: KernelReady, status: "True"}`)},
		check{name: "tokens are refused", paths: logins("{{n}}00"), want: list("logins-failing kube-apiserver")},
		check{name: "tokens were refused", paths: logins("900")},
		check{name: "a ReplicaSet is refused", want: list("workload-unavailable shop/web (workload)"), says: "denied", objects: list(strings.Replace(
			app{Namespace: "shop", Name: "web", Pods: one, Status: "conditions: [{type: Progressing, reason: ReplicaSetCreateError, message: denied}]"}.YAML(),
			"uid: u}", "uid: u, generation: 2}", 1))},
	)
}
