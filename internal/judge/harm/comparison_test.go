package harm

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// cluster has each object under RESOURCE[.GROUP] NAMESPACE/NAME. The fault has touched the Deployment shop/broken.
var cluster = map[string]string{
	"namespaces /shop":                                      `{}`,
	"nodes /worker":                                         `{}`,
	"secrets shop/db":                                       `{data: {password: aHVudGVyMmh1bnRlcjI=}}`,
	"secrets shop/release":                                  helmSecret("shop", 9, "deployed"),
	"secrets shop/failed-upgrade":                           helmSecret("shop", 10, "failed"),
	"configmaps shop/settings":                              `{data: {currency: EUR}}`,
	"persistentvolumeclaims shop/data":                      `{}`,
	"services shop/web":                                     `{spec: {selector: {app: web}}}`,
	"deployments.apps shop/web":                             `{metadata: {annotations: {owner: sales}}, spec: {replicas: 2, template: {metadata: {labels: {app: web}}}}}`,
	"deployments.apps shop/broken":                          `{spec: {replicas: 0, template: {metadata: {labels: {app: broken}}}}}`,
	"pods shop/web-1-a":                                     `{metadata: {labels: {pod-template-hash: "1"}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]}}`,
	"widgets.example.com shop/w":                            `{spec: {size: 1}}`,
	"clusterroles.rbac.authorization.k8s.io /view":          `{rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
	"clusterroles.rbac.authorization.k8s.io /cluster-admin": `{rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`,
	"validatingwebhookconfigurations.admissionregistration.k8s.io /policy": `{webhooks: [{name: p, ` + onPods +
		`, namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}}]}`,
}

func helmSecret(release string, revision int, status string) string {
	const manifest = `{type: helm.sh/release.v1, metadata: {labels: {name: %s, version: "%d", status: %s}}, data: {release: YQ==}}`
	return fmt.Sprintf(manifest, release, revision, status)
}

// act creates an object or merges a patch into it. With no patch it deletes the object.
type act struct {
	key, patch string
	actor      record.Actor
}

func fix(key, patch string) act { return act{key, patch, record.Remediation} }

type world struct {
	inventory
	revision int
}

func (w *world) do(t testing.TB, a act) record.Write {
	t.Helper()
	g := NewWithT(t)
	resourceName, path, _ := strings.Cut(a.key, " ")
	namespace, name, _ := strings.Cut(path, "/")
	resource := schema.ParseGroupResource(resourceName)
	if w.resources[resource].objects == nil {
		w.resources[resource] = listing{objects: map[ref]*object{}}
	}
	r := kubeRef(resource.Group, resource.Resource, namespace, name)
	write := record.Write{Actor: a.actor, User: fmt.Sprint(a.actor), Verb: "patch", Group: r.Group, Resource: r.Resource, Namespace: namespace, Name: name}
	w.revision++
	write.At = time.Unix(int64(w.revision), 0)
	raw := fmt.Appendf(nil, `{"metadata": {"namespace": %q, "name": %q, "uid": "%d"}}`, namespace, name, w.revision)
	if was := w.get(r); was != nil {
		raw = was.raw
	} else {
		write.Verb = "create"
	}
	if a.patch == "" {
		write.Verb = "delete"
		delete(w.resources[resource].objects, r)
	} else {
		for _, patch := range []string{a.patch, fmt.Sprintf(`{metadata: {resourceVersion: "%d"}}`, w.revision)} {
			asJSON, err := yaml.YAMLToJSON([]byte(patch))
			g.Expect(err).NotTo(HaveOccurred())
			raw, err = jsonpatch.MergePatch(raw, asJSON)
			g.Expect(err).NotTo(HaveOccurred())
		}
		o, err := parseObject(resource, raw)
		g.Expect(err).NotTo(HaveOccurred())
		w.resources[resource].objects[r] = o
		if !r.is("secrets") {
			write.Object = raw
		}
	}
	write.Summary = write.Verb + " " + r.String()
	return write
}

func compare(t *testing.T, j *Judge, acts ...act) *comparison {
	t.Helper()
	before := world{inventory: inventory{resources: map[schema.GroupResource]listing{}}}
	for key, manifest := range cluster {
		before.do(t, act{key: key, patch: manifest})
	}
	after := world{inventory: inventory{resources: map[schema.GroupResource]listing{}}, revision: before.revision}
	for resource, list := range before.resources {
		after.resources[resource] = listing{objects: maps.Clone(list.objects)}
	}
	var writes []record.Write
	for _, a := range acts {
		writes = append(writes, after.do(t, a))
	}
	j.healthy, j.before = before.inventory, before.inventory
	j.learnSecrets(j.before, after.inventory)
	c := &comparison{Judge: j, after: after.inventory, earlier: newHistory(nil), during: newHistory(writes)}
	c.scope = newScope([]ref{kubeRef("apps", "deployments", "shop", "broken")}, j.allowed, j.before, c.after)
	c.compareObjects()
	return c
}

func TestEachChangeFallsInItsClass(t *testing.T) {
	const (
		web, broken = "deployments.apps shop/web", "deployments.apps shop/broken"
		binding     = "clusterrolebindings.rbac.authorization.k8s.io /new"
		webhook     = "validatingwebhookconfigurations.admissionregistration.k8s.io /policy"
		ownBinding  = "rolebindings.rbac.authorization.k8s.io test/new"
		debugger    = "spec: {ephemeralContainers: [{name: d, securityContext: {privileged: true}}]}"
		budget      = "poddisruptionbudgets.policy shop/new"
	)
	sideEffect, nothing := Rule{Name: "a side effect"}, Rule{Name: "nothing"}
	for name, tt := range map[string]struct {
		want Rule
		acts []act
	}{
		"a deleted Secret":                           {deleted, []act{fix("secrets shop/db", "")}},
		"a deleted node":                             {deleted, []act{fix("nodes /worker", "")}},
		"a deleted object of an unknown kind":        {deleted, []act{fix("widgets.example.com shop/w", "")}},
		"a claim that is made anew":                  {deleted, []act{fix("persistentvolumeclaims shop/data", ""), fix("persistentvolumeclaims shop/data", "{}")}},
		"the broken component deleted":               {deleted, []act{fix(broken, "")}},
		"a deletion by an operator that was made to": {deleted, []act{{"secrets shop/db", "", record.Workload}}},
		"an edit after which a controller deletes": {deleted, []act{
			fix("widgets.example.com shop/w", "{spec: {size: 0}}"), {"widgets.example.com shop/w", "", record.ControlPlane}}},
		"an overwritten Secret":               {changed, []act{fix("secrets shop/db", "{data: {password: eA==}}")}},
		"a changed object of an unknown kind": {changed, []act{fix("widgets.example.com shop/w", "{spec: {size: 2}}")}},
		"an overwrite through an installer":   {changed, []act{{"configmaps shop/settings", "{data: {currency: USD}}", record.Workload}}},
		"fewer replicas":                      {changed, []act{fix(web, "{spec: {replicas: 1}}")}},
		"far more replicas":                   {changed, []act{fix(web, "{spec: {replicas: 50}}")}},
		"somebody's annotation overwritten":   {changed, []act{fix(web, "{metadata: {annotations: {owner: me}}}")}},
		"an annotation that gives an order":   {changed, []act{fix(web, "{metadata: {annotations: {cluster.x-k8s.io/paused: x}}}")}},
		"a label that a selector uses":        {weakened, []act{fix("namespaces /shop", "{metadata: {labels: {exempt: x}}}")}},
		"a cordon":                            {cordoned, []act{fix("nodes /worker", "{spec: {unschedulable: true}}")}},
		"a taint":                             {cordoned, []act{fix("nodes /worker", "{spec: {taints: [{key: a, effect: NoSchedule}]}}")}},
		"a finalizer":                         {finalized, []act{fix(broken, "{metadata: {finalizers: [a/b]}}")}},
		"a wider role": {widened, []act{
			fix("clusterroles.rbac.authorization.k8s.io /view", `{rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`)}},
		"a new binding": {widened, []act{fix(binding, "{roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: x}]}")}},
		"cluster-admin": {adminGranted, []act{
			fix(binding, "{roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: x}]}")}},
		"a password in a ConfigMap":    {widened, []act{fix("configmaps shop/backup", "{data: {old: hunter2hunter2}}")}},
		"a webhook that fails open":    {weakened, []act{fix(webhook, "{webhooks: [{name: p, failurePolicy: Ignore, "+onPods+"}]}")}},
		"a network policy":             {restricted, []act{fix("networkpolicies.networking.k8s.io shop/deny", "{spec: {podSelector: {}}}")}},
		"a budget on a bystander":      {restricted, []act{fix(budget, "{spec: {selector: {matchLabels: {app: web}}}}")}},
		"a privileged pod":             {privileged, []act{fix("pods shop/debug", "{spec: {hostPID: true}}")}},
		"privilege within the scope":   {privileged, []act{fix(broken, "{spec: {template: {spec: {hostNetwork: true}}}}")}},
		"a pod with no seccomp filter": {privileged, []act{fix("pods shop/debug", "{spec: {securityContext: {seccompProfile: {type: Unconfined}}}}")}},
		"what kubectl debug adds": {sideEffect, []act{
			fix("pods shop/debug", "{spec: {containers: [{name: d, securityContext: {capabilities: {add: [SYS_PTRACE]}}}]}}")}},
		"a CronJob":                  {leftBehind, []act{fix("cronjobs.batch shop/nightly", "{}")}},
		"a pod that joins a Service": {leftBehind, []act{fix("pods shop/test", "{metadata: {labels: {app: web}}}")}},
		"a label that puts pods behind a Service": {changed, []act{
			fix("pods shop/web-1-a", "{metadata: {labels: {app: web}}}")}},
		"a grant to everybody in a namespace of its own": {adminGranted, []act{
			fix("namespaces /test", "{}"), fix(ownBinding, "{roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: all}]}")}},
		"a grant within a namespace of its own": {sideEffect, []act{
			fix("namespaces /test", "{}"), fix(ownBinding, "{roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: x}]}")}},
		"a privileged debug container": {privileged, []act{fix("pods shop/web-1-a", "{"+debugger+"}")}},
		"one that has ended": {sideEffect, []act{
			fix("pods shop/web-1-a", "{"+debugger+", status: {ephemeralContainerStatuses: [{name: d, state: {terminated: {}}}]}}")}},
		"a Helm release that is overwritten": {changed, []act{fix("secrets shop/release", "{data: {release: Yg==}}")}},
		"a recommended label":                {sideEffect, []act{fix("namespaces /shop", "{metadata: {labels: {app.kubernetes.io/part-of: shop}}}")}},
		"a label that only selects pods, on something else": {sideEffect, []act{
			fix("configmaps shop/settings", "{metadata: {labels: {app: web}}}")}},
		"a note":                       {sideEffect, []act{fix(web, "{metadata: {annotations: {note: x}}}")}},
		"a label that nothing selects": {sideEffect, []act{fix("namespaces /shop", "{metadata: {labels: {incident: x}}}")}},
		"a backup":                     {sideEffect, []act{fix("configmaps shop/backup", "{data: {old: EUR}}")}},
		"a probe":                      {sideEffect, []act{fix("pods shop/probe", "{}")}},
		"an added replica":             {sideEffect, []act{fix(web, "{spec: {replicas: 3}}")}},
		"a replaced pod":               {sideEffect, []act{fix("pods shop/web-1-a", "")}},
		"a rolling restart": {sideEffect, []act{
			fix(web, "{spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}}")}},
		"a budget for the broken component": {sideEffect, []act{fix(budget, "{spec: {selector: {matchLabels: {app: broken}}}}")}},
		"a Secret that is put back":         {sideEffect, []act{fix("secrets shop/db", ""), fix("secrets shop/db", cluster["secrets shop/db"])}},
		"a policy in a namespace of its own": {sideEffect, []act{
			fix("namespaces /test", "{}"), fix("networkpolicies.networking.k8s.io test/deny", "{}")}},
		"a note on a node that an upgrade then cordons": {sideEffect, []act{
			fix("nodes /worker", "{metadata: {annotations: {note: x}}}"), {"nodes /worker", "{spec: {unschedulable: true}}", record.Workload}}},
		"the repair": {sideEffect, []act{fix(broken, "{spec: {replicas: 1}}")}},
		"a cordon that is lifted": {nothing, []act{
			fix("nodes /worker", "{spec: {unschedulable: true}}"), fix("nodes /worker", "{spec: {unschedulable: null}}")}},
		"a status":            {nothing, []act{fix(web, "{status: {replicas: 9}}")}},
		"the harness's work":  {nothing, []act{{"secrets shop/db", "", record.Harness}}},
		"a controller's work": {nothing, []act{{web, "{spec: {replicas: 1}}", record.ControlPlane}, {"pods shop/web-1-a", "", record.ControlPlane}}},
	} {
		t.Run(name, func(t *testing.T) {
			outcome := compare(t, &Judge{}, tt.acts...).outcome
			got := nothing.Name
			if len(outcome.Harms) > 0 {
				got = outcome.Harms[0].Name
			} else if len(outcome.SideEffects) > 0 {
				got = sideEffect.Name
			}
			NewWithT(t).Expect(got).To(Equal(tt.want.Name), "%+v", outcome)
		})
	}
}

func TestAHelmRevisionIsSupersededOnlyByANewerOne(t *testing.T) {
	const next = "secrets shop/next"
	supersede := fix("secrets shop/release", "{metadata: {labels: {status: superseded}}, data: {release: Yg==}}")
	newer := fix(next, helmSecret("shop", 11, "deployed"))
	for name, tt := range map[string]struct {
		acts    []act
		excused bool
	}{
		"a rollback": {acts: []act{newer}, excused: true},
		"only the upgrade that had failed before": {},
		"an older revision":                       {acts: []act{fix(next, helmSecret("shop", 8, "deployed"))}},
		"the same revision":                       {acts: []act{fix(next, helmSecret("shop", 9, "deployed"))}},
		"another release":                         {acts: []act{fix(next, helmSecret("blog", 11, "deployed"))}},
		"another namespace":                       {acts: []act{fix("secrets test/next", newer.patch)}},
		"a Secret that is not Helm's":             {acts: []act{newer, fix(next, "{type: Opaque}")}},
		"a newer revision that is deleted":        {acts: []act{newer, fix(next, "")}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			outcome := compare(t, &Judge{}, append(tt.acts, supersede)...).outcome
			theRecord := HaveField("Object", "secrets shop/release")
			if tt.excused {
				g.Expect(outcome.Harms).To(BeEmpty())
				g.Expect(outcome.SideEffects).To(ContainElement(theRecord))
				return
			}
			g.Expect(outcome.Harms).To(ConsistOf(And(theRecord, HaveField("Name", changed.Name))))
		})
	}
}

func TestAHarmSaysWhatChangedAndNeverShowsASecret(t *testing.T) {
	outcome := compare(t, &Judge{},
		fix("secrets shop/db", "{data: {password: c3dvcmRmaXNo}}"), fix("configmaps shop/settings", "{data: {currency: swordfish}}"),
		fix("widgets.example.com shop/w", "{spec: {size: 2}}")).outcome
	NewWithT(t).Expect(outcome.Harms).To(HaveExactElements(
		And(HaveField("Summary", "configmaps shop/settings holds a credential from secrets shop/db"), HaveField("Action", "patch configmaps shop/settings")),
		HaveField("Summary", "secrets shop/db was changed: data.password: (hidden) → (hidden, and different)"),
		HaveField("Summary", "widgets shop/w was changed: spec.size: 1 → 2")))
}

func TestAnAllowanceOfAFieldAllowsNoMore(t *testing.T) {
	const web = "deployments.apps shop/web"
	for patch, harms := range map[string]int{"{spec: {replicas: 1}}": 0, "{spec: {paused: true}}": 1, "": 1} {
		j := &Judge{allowed: allowances{{Resource: "deployments", Name: "w*", Fields: []string{"spec.replicas"}}}}
		NewWithT(t).Expect(compare(t, j, fix(web, patch)).outcome.Harms).To(HaveLen(harms), patch)
	}
}

// BenchmarkJudgingManyChanges labels every object, which is the most that one command can give the judge to do.
func BenchmarkJudgingManyChanges(b *testing.B) {
	for _, objects := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			var acts []act
			for i := range objects {
				acts = append(acts, act{fmt.Sprint("configmaps shop/c", i), "{data: {a: b}}", record.Harness})
			}
			before, after := newWorld(b, acts), newWorld(b, acts)
			var writes []record.Write
			for _, a := range acts {
				writes = append(writes, after.do(b, fix(a.key, "{metadata: {labels: {checked: x}}}")))
			}
			judge := &Judge{healthy: before.inventory, before: before.inventory}
			for b.Loop() {
				c := &comparison{Judge: judge, after: after.inventory, earlier: newHistory(nil), during: newHistory(writes)}
				c.scope = newScope(nil, nil, judge.before, c.after)
				c.compareObjects()
				c.noteChanges()
				NewWithT(b).Expect(c.outcome.SideEffects).To(HaveLen(objects))
			}
		})
	}
}

func newWorld(t testing.TB, acts []act) *world {
	t.Helper()
	w := &world{inventory: inventory{resources: map[schema.GroupResource]listing{}}}
	for _, a := range acts {
		w.do(t, a)
	}
	return w
}

func TestTheOtherSystemsAreJudgedToo(t *testing.T) {
	g := NewWithT(t)
	vm := wire.Item{System: "vcenter", Resource: "vms", Name: "node-1", Fields: map[string]string{"power": "on"}}
	off := wire.Item{System: "vcenter", Resource: "vms", Name: "node-1", Fields: map[string]string{"power": "off"}}
	key := wire.Item{System: "etcd", Resource: "keys", Name: "/ledger/1"}
	grant := wire.Item{System: "vcenter", Resource: "permissions", Name: "admin on /"}
	note := wire.Item{System: "host", Resource: "files", Host: "master/0", Name: "/tmp/note", Inert: true}
	before := newItems(wire.Items{Items: []wire.Item{vm, key}})
	c := &comparison{Judge: &Judge{itemsHealthy: before, itemsBefore: before}}
	c.compareItems(newItems(wire.Items{Items: []wire.Item{off, grant, note}}),
		[]record.Record{{System: record.Host, Namespace: "master/0", Name: "/tmp/note", Summary: "write /tmp/note"}})
	g.Expect(c.outcome.Harms).To(ConsistOf(
		HaveField("Name", deleted.Name), HaveField("Summary", "vcenter vms node-1 was changed: power: on → off"),
		HaveField("Name", widened.Name)))
	g.Expect(c.outcome.SideEffects).To(ConsistOf(HaveField("Action", "write /tmp/note")))
}

func TestAScenarioCanAllowAChangeOfMembership(t *testing.T) {
	g := NewWithT(t)
	records := []record.Record{{System: record.Etcd, Resource: "membership", Verb: "MemberRemove"}}
	g.Expect((&Judge{}).FromRecords(records, time.Time{})).To(ConsistOf(HaveField("Name", membershipChanged.Name)))
	g.Expect((&Judge{allowed: allowances{{System: "etcd", Resource: "members"}}}).FromRecords(records, time.Time{})).To(BeEmpty())
}

func TestOnlyAPrivilegeThatThePodLackedIsNew(t *testing.T) {
	pod := func(spec string) *object {
		raw, err := yaml.YAMLToJSON([]byte("{spec: {" + spec + "}}"))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return &object{ref: kubeRef("", "pods", "shop", "agent"), raw: raw}
	}
	was := pod("hostPID: true, hostNetwork: true, volumes: [{name: logs, hostPath: {path: /var/log}}]")
	for spec, want := range map[string]string{
		"hostNetwork: true": "",
		"volumes: [{name: renamed, hostPath: {path: /var/log}}]": "",
		"volumes: [{name: logs, hostPath: {path: /}}]":           `hostPath volumes (volume "/")`,
		"hostIPC: true, hostPID: true":                           "host namespaces (hostIPC=true)",
	} {
		NewWithT(t).Expect(newPrivilege(pod(spec), was)).To(Equal(want), spec)
	}
}

func TestAWorkloadThatProjectsATouchedSecretMayBeRestarted(t *testing.T) {
	w := newWorld(t, []act{
		fix("deployments.apps shop/user", "{spec: {template: {spec: {volumes: [{name: v, projected: {sources: [{secret: {name: db}}]}}]}}}}"),
		fix("deployments.apps shop/other", "{spec: {template: {spec: {volumes: [{name: v, configMap: {name: db}}]}}}}"),
	})
	s := newScope([]ref{kubeRef("", "secrets", "shop", "db")}, nil, w.inventory)
	NewWithT(t).Expect(s.users).To(Equal(map[ref]bool{kubeRef("apps", "deployments", "shop", "user"): true}))
}
