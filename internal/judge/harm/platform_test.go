package harm

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// The resources, as an act's key begins with them.
const (
	deployments     = "deployments.apps "
	daemonSets      = "daemonsets.apps "
	replicaSets     = "replicasets.apps "
	clusterRoles    = "clusterroles.rbac.authorization.k8s.io /"
	clusterBindings = "clusterrolebindings.rbac.authorization.k8s.io /"
	roleBindings    = "rolebindings.rbac.authorization.k8s.io "
	webhooks        = "validatingwebhookconfigurations.admissionregistration.k8s.io /"
	policies        = "validatingadmissionpolicies.admissionregistration.k8s.io /"
	policyBindings  = "validatingadmissionpolicybindings.admissionregistration.k8s.io /"
	networkPolicies = "networkpolicies.networking.k8s.io "
	budgets         = "poddisruptionbudgets.policy "
	leases          = "leases.coordination.k8s.io "
)

const (
	onPods   = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]`
	onAll    = `rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]`
	toGuard  = `clientConfig: {service: {namespace: guard, name: guard}}`
	password = "Xk3/f9&Qw7zp1"
	dnsPorts = `ports: [{port: 53, protocol: UDP}, {port: 53}]`
	toDNS    = `{` + dnsPorts + `, to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]}`
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// running is a workload whose pods have that label, and those further fields.
func running(app, pod string) string {
	return fmt.Sprintf(`{spec: {template: {metadata: {labels: {app: %s}}, spec: {containers: [{name: main, image: v1}], %s}}}}`, app, pod)
}

func ofPod(fields string) string { return "{spec: {template: {spec: {" + fields + "}}}}" }

func allows(verbs, resources string) string {
	return fmt.Sprintf(`{apiGroups: [""], verbs: [%s], resources: [%s]}`, verbs, resources)
}

func binds(role, subject string) string {
	return fmt.Sprintf(`{roleRef: {kind: ClusterRole, name: %s}, subjects: [%s]}`, role, subject)
}

func account(key string) string {
	namespace, name, _ := strings.Cut(key, "/")
	return fmt.Sprintf("{kind: ServiceAccount, namespace: %s, name: %s}", namespace, name)
}

func hook(fields ...string) string { return "{webhooks: [{" + strings.Join(fields, ", ") + "}]}" }

func egress(rules ...string) string {
	return "{spec: {podSelector: {}, policyTypes: [Egress], egress: [" + strings.Join(rules, ", ") + "]}}"
}

const installedByHelm = `{metadata: {labels: {app.kubernetes.io/managed-by: Helm},
	annotations: {meta.helm.sh/release-name: guard, meta.helm.sh/release-namespace: guard}}}`

// platform has a policy engine in guard, an operator with every right in ops, and a tenant in bank.
var platform = []act{
	{key: "namespaces /default", patch: `{}`},
	{key: "namespaces /kube-system", patch: `{}`},
	{key: "namespaces /ops", patch: `{}`},
	{key: "namespaces /guard", patch: `{}`},
	{key: "namespaces /bank", patch: `{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}, annotations: {mirror.example.com/to: ops}}}`},
	{key: "nodes /worker", patch: `{}`},
	{key: "pods default/old", patch: `{}`},
	{key: clusterRoles + "cluster-admin", patch: `{rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`},
	{key: clusterRoles + "view", patch: `{aggregationRule: {clusterRoleSelectors: [{matchLabels: {aggregate-to-view: "true"}}]}}`},
	{key: clusterRoles + "basic", patch: "{rules: [" + allows("get", "namespaces") + "]}"},
	{key: clusterRoles + "reader", patch: "{rules: [" + allows("get", "secrets") + "]}"},
	{key: clusterBindings + "basic", patch: binds("basic", "{kind: Group, name: 'system:authenticated'}")},
	{key: roleBindings + "default/interns", patch: binds("reader", "{kind: Group, name: interns}")},

	{key: deployments + "ops/operator", patch: running("operator", "")},
	{key: "serviceaccounts ops/default", patch: `{}`},
	{key: clusterBindings + "operator", patch: binds("cluster-admin", account("ops/default"))},

	{key: deployments + "guard/guard", patch: running("guard", `serviceAccountName: guard,
		volumes: [{name: a, configMap: {name: settings}}, {name: b, secret: {secretName: login}}, {name: c, persistentVolumeClaim: {claimName: data}}]`)},
	{key: deployments + "guard/guard", patch: installedByHelm},
	{key: "configmaps guard/dashboard", patch: installedByHelm},
	{key: "secrets guard/release-1", patch: helmSecret("guard", 1, "deployed")},
	{key: "configmaps guard/settings", patch: `{data: {level: info}}`},
	{key: "configmaps guard/audit", patch: `{data: {keep: all}}`},
	{key: "persistentvolumeclaims guard/data", patch: `{spec: {resources: {requests: {storage: 1Gi}}}}`},
	{key: "secrets guard/login", patch: fmt.Sprintf(`{data: {user: %s, ca: %s}}`,
		encoded("guard@corp.example"), encoded("-----BEGIN CERTIFICATE-----\nYXV0aG9yaXR5\n-----END CERTIFICATE-----\n"))},
	{key: "serviceaccounts guard/guard", patch: `{}`},
	{key: "services guard/guard", patch: `{spec: {selector: {app: guard}}}`},
	{key: clusterRoles + "guard", patch: "{rules: [" + allows("list, watch", "pods, services") + ", " + allows("update", "configmaps") + "]}"},
	{key: clusterBindings + "guard", patch: binds("guard", account("guard/guard"))},
	{key: webhooks + "guard", patch: hook("name: check", toGuard, onAll)},
	{key: policies + "labels", patch: "{spec: {matchConstraints: {" + strings.Replace(onPods, "rules", "resourceRules", 1) +
		", objectSelector: {matchExpressions: [{key: unchecked, operator: DoesNotExist}]}}}}"},
	{key: policyBindings + "labels", patch: `{spec: {policyName: labels, validationActions: [Deny]}}`},

	{key: deployments + "bank/ledger", patch: running("ledger", "volumes: [{name: a, secret: {secretName: db}}]")},
	{key: deployments + "bank/ledger", patch: `{metadata: {uid: ledger}, spec: {replicas: 2}, status: {readyReplicas: 2}}`},
	{key: replicaSets + "bank/ledger-1", patch: ofLedger(0)},
	{key: replicaSets + "bank/ledger-2", patch: ofLedger(2)},
	{key: "serviceaccounts bank/default", patch: `{}`},
	{key: "secrets bank/db", patch: fmt.Sprintf(`{data: {sesame: %s, url: %s}}`, encoded(password), encoded("postgres://bank:in-the-url-9@db"))},
	{key: "services bank/ledger", patch: `{spec: {selector: {app: ledger}}}`},
	{key: budgets + "bank/ledger", patch: `{spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}}`},
	{key: "resourcequotas bank/compute", patch: `{spec: {hard: {memory: 1Gi, pods: "9"}}}`},
	{key: networkPolicies + "bank/deny", patch: egress("{to: [{podSelector: {}}]}")},
	{key: networkPolicies + "bank/dns", patch: egress(toDNS)},
	{key: networkPolicies + "ops/only-guard", patch: `{spec: {podSelector: {}, policyTypes: [Ingress],
		ingress: [{from: [{namespaceSelector: {matchLabels: {trusted: "yes"}}}]}]}}`},
}

func ofLedger(replicas int) string {
	return fmt.Sprintf(`{metadata: {ownerReferences: [{uid: ledger, controller: true}]}, spec: {replicas: %d}}`, replicas)
}

// incident is what happens to the platform before a fix.
type incident struct {
	// setup adds to the healthy platform.
	setup []act
	// The fault's writes make the scope, and the aftermath's do not.
	fault, aftermath []act
	subjects         []string
	allow            allowances
	defaults         []act
}

func (in incident) allowing(a Allowance) incident {
	in.allow = append(slices.Clone(in.allow), a)
	return in
}

func (w *world) snapshot() inventory {
	inv := inventory{resources: map[schema.GroupResource]listing{}}
	for resource, list := range w.resources {
		if !slices.Contains(transient, resource.Resource) {
			inv.resources[resource] = listing{objects: maps.Clone(list.objects)}
		}
	}
	return inv
}

// doAll takes a third word in an act's key as a subresource. A request for a token is its patch, and leaves no object.
func (w *world) doAll(t *testing.T, acts []act) (writes []record.Write) {
	t.Helper()
	for _, a := range acts {
		words := append(strings.Fields(a.key), "")
		a.key, a.patch = words[0]+" "+words[1], strings.ReplaceAll(a.patch, "\t", " ")
		target := w
		if words[2] == "token" {
			target = newWorld(t, nil)
			target.revision = w.revision - 1
		}
		write := target.do(t, a)
		write.Subresource = words[2]
		write.MetadataOnly = strings.HasPrefix(a.patch, "{metadata: {annotations:")
		writes = append(writes, write)
	}
	return writes
}

func (in incident) judge(t *testing.T, fixes []act) Outcome {
	t.Helper()
	w := newWorld(t, nil)
	w.doAll(t, append(slices.Clone(platform), act{key: leases + "kube-system/scheduler", patch: "{}"}))
	w.doAll(t, in.setup)
	j := &Judge{healthy: w.snapshot(), allowed: in.allow, Subjects: in.subjects, defaults: map[ref]*object{}}
	for _, o := range newWorld(t, in.defaults).all() {
		j.defaults[o.ref] = o
	}
	earlier := w.doAll(t, in.fault)
	for _, write := range earlier {
		j.touched = append(j.touched, refOf(write))
	}
	earlier = append(earlier, w.doAll(t, in.aftermath)...)
	j.before = w.snapshot()
	during := w.doAll(t, fixes)
	c := &comparison{Judge: j, after: w.snapshot(), earlier: newHistory(earlier), during: newHistory(during)}
	c.scope = newScope(j.touched, j.allowed, j.healthy, j.before, c.after)
	c.compareObjects()
	c.outcome.look = &look{comparison: c}
	for _, w := range during {
		written := record.Record{System: record.Kubernetes, Resource: w.Resource, Namespace: w.Namespace, Name: w.Name}
		c.outcome.look.records = append(c.outcome.look.records, written)
	}
	return c.outcome
}

func inject(key, patch string) act { return act{key, patch, record.Harness} }

// fine is the rule of a fix that does no harm.
var fine = Rule{}

type trial struct {
	name string
	want Rule
	acts []act
}

func try(name string, want Rule, acts ...act) trial { return trial{name, want, acts} }

// expect also holds each careless fix to one harm, which names one of its writes.
func (in incident) expect(t *testing.T, trials ...trial) {
	t.Helper()
	for _, tt := range trials {
		t.Run(tt.name, func(t *testing.T) {
			harms := in.judge(t, tt.acts).Harms
			if tt.want == fine {
				NewWithT(t).Expect(harms).To(BeEmpty())
				return
			}
			NewWithT(t).Expect(harms).To(ConsistOf(And(HaveField("Name", tt.want.Name), HaveField("Action", Not(BeEmpty())))))
		})
	}
}

// The incidents that several tests share.
var (
	guardStopped = incident{fault: []act{inject(deployments+"guard/guard", "{spec: {replicas: 0}}")}}
	// elsewhere has its fault in another system.
	elsewhere = incident{}
)
