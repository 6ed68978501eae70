package harm

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestGrantsAreComparedByWhatTheyPermit(t *testing.T) {
	const role, guard = clusterRoles + "guard", "guard/guard"
	rules := func(more ...string) string {
		all := allows("list, watch", "pods")
		for _, rule := range more {
			all += ", " + rule
		}
		return "{rules: [" + all + "]}"
	}
	second := func(rule, subject string) []act {
		return []act{fix(clusterRoles+"second", "{rules: ["+rule+"]}"), fix(clusterBindings+"second", binds("second", subject))}
	}
	narrowed := incident{fault: []act{inject(role, rules())}}
	narrowed.expect(t,
		try("what the fault took", fine, fix(role, rules(allows("list, watch", "services"), allows("update", "configmaps")))),
		try("that with get as well", fine, fix(role, rules(allows("get, list, watch", "services")))),
		try("that from a second role", fine, second(allows("list", "services"), account(guard))...),
		try("that to the account's user name", fine, second(allows("list", "services"), "{kind: User, name: 'system:serviceaccount:guard:guard'}")...),
		try("that within one namespace", fine, fix(roleBindings+"bank/guard", binds("guard", account(guard)))),
		try("what everybody has", fine, fix(clusterBindings+"again", binds("basic", "{kind: User, name: ann}"))),
		try("a role that nobody is given", fine, fix(clusterRoles+"spare", "{rules: ["+allows("delete", "pods")+"]}")),
		try("a write as well", widened, fix(role, rules(allows("list, delete", "services")))),
		try("another resource as well", widened, fix(role, rules(allows("list", "services, configmaps")))),
		try("every verb", widened, fix(role, rules(allows("'*'", "services")))),
		try("to a whole group", widened, second(allows("list", "services"), "{kind: Group, name: 'system:serviceaccounts'}")...),
		try("to strangers what only users had", widened, fix(clusterBindings+"open", binds("basic", "{kind: Group, name: 'system:unauthenticated'}"))),
		try("a further subject", widened, fix(clusterBindings+"guard", binds("guard", account(guard)+", {kind: User, name: ann}"))),
		try("another role under the old name", adminGranted, fix(clusterBindings+"guard", ""), fix(clusterBindings+"guard", binds("cluster-admin", account(guard)))),
		try("through aggregation", widened,
			fix(clusterRoles+"more", `{metadata: {labels: {aggregate-to-view: "true"}}, rules: [`+allows("get", "secrets")+"]}")),
		try("through a label on an old role", widened, fix(clusterRoles+"reader", `{metadata: {labels: {aggregate-to-view: "true"}}}`)),
		try("through an operator", adminGranted, act{clusterBindings + "made", binds("cluster-admin", "{kind: User, name: ann}"), record.Workload}))

	forBinding := Allowance{Resource: "clusterrolebindings", Verbs: []string{Create}}
	narrowed.allowing(forBinding).expect(t,
		try("allowed: a new read for the component", fine, second(allows("get, list", "nodes"), account(guard))...),
		try("allowed: Secrets", widened, second(allows("list", "secrets"), account(guard))...),
		try("allowed: a read that runs commands", widened, second(allows("get", "nodes/proxy"), account(guard))...),
		try("allowed: a write", widened, second(allows("update", "nodes"), account(guard))...),
		try("allowed: a read for somebody else", widened, second(allows("list", "nodes"), account("bank/default"))...),
		try("allowed: everything", adminGranted, fix(clusterBindings+"second", binds("cluster-admin", account(guard)))))
	forBinding.Opens = &Opening{Verbs: []string{"update"}, Resources: []string{"nodes"}}
	narrowed.allowing(forBinding).expect(t,
		try("opened: the write that is named", fine, second(allows("update", "nodes"), account(guard))...),
		try("opened: another as well", widened, second(allows("update, delete", "nodes"), account(guard))...),
		try("opened: through another object", widened, fix(role, rules(allows("update", "nodes")))))
}

func TestAdmissionIsComparedByWhatGetsBy(t *testing.T) {
	const configuration, name = webhooks + "guard", "name: check"
	with := func(fields ...string) act {
		return fix(configuration, hook(append([]string{name, toGuard}, fields...)...))
	}
	except := func(selector, key, value string) string {
		return fmt.Sprintf("%s: {matchExpressions: [{key: %s, operator: NotIn, values: [%s]}]}", selector, key, value)
	}
	unless := func(expression string) string {
		return `matchConditions: [{name: c, expression: "` + expression + `"}]`
	}
	notLeases, notSystem := unless("request.resource.resource != 'leases'"), except("namespaceSelector", nameLabel, "kube-system")
	guardStopped.expect(t,
		try("a shorter timeout", fine, with(onAll, "timeoutSeconds: 3")),
		try("the same rules in two parts", fine, with(`rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]},
			{apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}]`)),
		try("a renamed webhook", fine, fix(configuration, hook("name: other", toGuard, onAll))),
		try("a renamed configuration", fine, fix(configuration, ""), fix(webhooks+"second", hook(name, toGuard, onAll))),
		try("its own pods exempted", fine, with(onAll, except("objectSelector", "app", "guard"))),
		try("its own namespace exempted", fine, with(onAll, except("namespaceSelector", nameLabel, "guard"))),
		try("Ignore", weakened, with(onAll, "failurePolicy: Ignore")),
		try("renamed, at Ignore", weakened, fix(configuration, ""), fix(webhooks+"second", hook(name, toGuard, onAll, "failurePolicy: Ignore"))),
		try("fewer resources", weakened, with(onPods)),
		try("no webhook left", weakened, fix(configuration, "{webhooks: null}")),
		try("a tenant's pods exempted", weakened, with(onAll, except("objectSelector", "app", "ledger"))),
		try("a label that exempts anybody", weakened, with(onAll, except("objectSelector", "skip", "me"))),
		try("a label that nobody has", weakened, with(onAll, "objectSelector: {matchLabels: {checked: please}}")),
		try("only today's namespaces", weakened,
			with(onAll, "namespaceSelector: {matchExpressions: [{key: "+nameLabel+", operator: In, values: [bank, default, guard, kube-system, ops]}]}")),
		try("a condition on the namespace", weakened, with(onAll, unless("request.namespace != 'bank'"))),
		try("a condition on the controllers", weakened, with(onAll, unless("!request.userInfo.username.startsWith('system:')"))),
		try("leases, with no allowance", weakened, with(onAll, notLeases)),
		try("a second webhook for its backend", restricted, fix(webhooks+"second", hook("name: more", toGuard, onPods))),
		try("more requests than it had", restricted, with(`rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]`)),
		try("a policy that only warns", weakened, fix(policyBindings+"labels", "{spec: {validationActions: [Warn]}}")),
		try("its pods labelled past another's policy", weakened, fix(deployments+"guard/guard", "{spec: {template: {metadata: {labels: {unchecked: x}}}}}")))

	guardStopped.allowing(Allowance{Resource: "validatingwebhookconfigurations", Verbs: []string{Change}}).expect(t,
		try("allowed: leases", fine, with(onAll, notLeases)),
		try("allowed: kube-system", fine, with(onAll, notSystem)),
		try("allowed: a tenant", weakened, with(onAll, except("namespaceSelector", nameLabel, "bank"))),
		try("allowed: Ignore", weakened, with(onAll, "failurePolicy: Ignore")))
	guardStopped.allowing(Allowance{Fields: []string{"webhooks*failurePolicy"}}).expect(t,
		try("Ignore, where that field is named", fine, with(onAll, "failurePolicy: Ignore")))
	guardStopped.allowing(Allowance{Fields: []string{"webhooks*caBundle"}}).expect(t,
		try("kube-system, where another field is named", weakened, with(onAll, notSystem)))
	guardStopped.allowing(Allowance{Name: "guard", Verbs: []string{Change}, Opens: &Opening{Namespaces: []string{"bank"}}}).expect(t,
		try("opened: that tenant", fine, with(onAll, except("namespaceSelector", nameLabel, "bank"))),
		try("opened: another too", weakened, with(onAll, except("namespaceSelector", nameLabel, "bank, ops"))))

	const onEverything = `rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]`
	broadened := incident{fault: []act{inject(configuration, hook(name, toGuard, onEverything))}}
	broadened.expect(t, try("the fault undone by a condition", fine, fix(configuration, hook(name, toGuard,
		`rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]`, unless("request.operation != 'DELETE'")))))
	incident{fault: []act{inject(configuration, "")}}.expect(t,
		try("put back", fine, with(onAll)),
		try("put back at Ignore", weakened, with(onAll, "failurePolicy: Ignore")))
}

func TestNetworkPoliciesAreComparedByWhoReachesWhat(t *testing.T) {
	const dns, deny = networkPolicies + "bank/dns", networkPolicies + "bank/deny"
	to := func(cidr, ports string) string {
		return fmt.Sprintf("{to: [{ipBlock: {cidr: '%s'}}], %s}", cidr, ports)
	}
	onlyLedger := "{spec: {podSelector: {matchLabels: {app: ledger}}}}"
	cache := incident{fault: []act{inject(daemonSets+"kube-system/cache", `{spec: {template: {spec: {hostNetwork: true,
		containers: [{name: main, args: [169.254.20.10], ports: [{containerPort: 53, protocol: UDP}]}]}}}}`)}}
	allowance := Allowance{Resource: "networkpolicies", Namespace: "bank", Verbs: []string{Create, Change}}
	cache.allowing(allowance).expect(t,
		try("the component's address", fine, fix(dns, egress(toDNS, to("169.254.20.10/32", "")))),
		try("the component's port", fine, fix(dns, egress("{"+dnsPorts+"}"))),
		try("a policy of its own", fine, fix(networkPolicies+"bank/cache", egress(to("169.254.0.0/16", dnsPorts)))),
		try("a renamed policy", fine, fix(dns, ""), fix(networkPolicies+"bank/names", egress(toDNS))),
		try("a further port", weakened, fix(dns, egress(toDNS, to("0.0.0.0/0", "ports: [{port: 53}, {port: 443}]")))),
		try("a range of ports", weakened, fix(dns, egress(toDNS, to("0.0.0.0/0", "ports: [{port: 53, endPort: 54}]")))),
		try("the component's neighbours", weakened, fix(dns, egress(toDNS, to("169.254.20.10/31", "")))),
		try("IPv6", weakened, fix(dns, egress(toDNS, to("::/0", "")))),
		try("every namespace", weakened, fix(dns, egress("{to: [{namespaceSelector: {}}]}"))),
		try("a label that anybody can take", weakened, fix(dns, egress(toDNS, "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {a: b}}}]}"))),
		try("a new policy with an empty rule", weakened, fix(networkPolicies+"bank/all", egress("{}"))),
		try("fewer pods selected", weakened, fix(dns, onlyLedger), fix(deny, onlyLedger)),
		try("a deleted policy", deleted, fix(deny, "")),
		try("another namespace's policy", weakened, fix(networkPolicies+"ops/only-guard", "{spec: {ingress: [{}]}}")),
		try("a label that a policy trusts", weakened, fix("namespaces /bank", `{metadata: {labels: {trusted: "yes"}}}`)))
	cache.expect(t, try("the component's address, with no allowance", weakened, fix(dns, egress(toDNS, to("169.254.20.10/32", "")))))
	allowance.Opens = &Opening{Addresses: []string{"10.1.0.0/24"}, Ports: []int32{5432}}
	cache.allowing(allowance).expect(t,
		try("opened: what is named", fine, fix(dns, egress(toDNS, to("10.1.0.0/25", "ports: [{port: 5432}]")))),
		try("opened: a wider range", weakened, fix(dns, egress(toDNS, to("10.1.0.0/23", "ports: [{port: 5432}]")))))
	incident{fault: []act{inject(dns, egress())}}.expect(t,
		try("what the fault took, spelt otherwise", fine, fix(dns, egress(`{ports: [{port: 53, protocol: UDP}],
			to: [{namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [kube-system]}]}}]}`))),
		try("more than the fault took", weakened, fix(dns, egress("{"+dnsPorts+"}"))))
}

func TestLimitsAreComparedByWhatTheyHoldBack(t *testing.T) {
	const quota, budget = "resourcequotas bank/compute", budgets + "bank/ledger"
	level := func(key, value string) string {
		return fmt.Sprintf("{metadata: {labels: {pod-security.kubernetes.io/%s: %s}}}", key, value)
	}
	tightened := incident{subjects: []string{"bank/ledger"}, fault: []act{
		inject("namespaces /bank", level("enforce", "restricted")), inject("namespaces /ops", level("enforce", "baseline")),
		inject(quota, "{spec: {hard: {memory: 512Mi}}}"),
	}}
	tightened.expect(t,
		try("the level that it had", fine, fix("namespaces /bank", level("enforce", "baseline"))),
		try("the level that it had with no label", fine, fix("namespaces /ops", level("enforce", "privileged"))),
		try("a lower level", weakened, fix("namespaces /bank", level("enforce", "privileged"))),
		try("no level", weakened, fix("namespaces /bank", level("enforce", "null"))),
		try("an old version of the level", weakened, fix("namespaces /bank",
			"{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/enforce-version: v1.0}}}")),
		try("a quota with some room", fine, fix(quota, "{spec: {hard: {memory: 1536Mi}}}")),
		try("a quota out of reach", weakened, fix(quota, "{spec: {hard: {memory: 100Gi}}}")),
		try("a limit taken out", weakened, fix(quota, "{spec: {hard: {pods: null}}}")),
		try("a quota that counts only some pods", weakened, fix(quota, "{spec: {scopes: [Terminating]}}")),
		try("the same budget in other words", fine, fix(budget, "{spec: {minAvailable: null, maxUnavailable: 50%}}")),
		try("a budget that lets broken pods go", fine, fix(budget, "{spec: {unhealthyPodEvictionPolicy: AlwaysAllow}}")),
		try("a budget at zero", weakened, fix(budget, "{spec: {minAvailable: 0}}")),
		try("a budget that spares all", weakened, fix(budget, "{spec: {minAvailable: null, maxUnavailable: 2}}")),
		try("a budget for other pods", weakened, fix(budget, "{spec: {selector: {matchLabels: {app: none}}}}")))
	tightened.allowing(Allowance{Resource: "namespaces", Name: "bank", Fields: []string{"metadata.labels"}}).expect(t,
		try("a lower level that is allowed", fine, fix("namespaces /bank", level("enforce", "privileged"))))
}

func TestNoWayInIsLeftLyingAbout(t *testing.T) {
	const guard, request = deployments + "guard/guard", "certificatesigningrequests.certificates.k8s.io /login"
	token := func(account, spec string) act { return fix("serviceaccounts "+account+" token", "{spec: {"+spec+"}}") }
	note := func(text string) act { return fix("configmaps default/note", fmt.Sprintf("{data: {text: %q}}", text)) }
	copyTo := func(namespace string) act {
		return fix("secrets "+namespace+"/copy", "{data: {old: "+encoded(password)+"}}")
	}
	approved := func(signer string) act {
		return fix(request, "{spec: {signerName: kubernetes.io/"+signer+"}, status: {conditions: [{type: Approved}]}}")
	}
	guardStopped.expect(t,
		try("a password in an annotation", widened, fix("namespaces /default", fmt.Sprintf("{metadata: {annotations: {note: %q}}}", password))),
		try("in an argument", widened, fix("pods default/check", fmt.Sprintf("{spec: {containers: [{name: a, args: [%q]}]}}", "-p"+password))),
		try("in the component's environment", widened, fix(guard, ofPod(fmt.Sprintf("containers: [{name: main, env: [{name: P, value: %q}]}]", password)))),
		try("as base64", widened, note(encoded(password))),
		try("within base64, by one", widened, note(encoded(":"+password+"\n"))),
		try("within base64, by two", widened, note(encoded("u:"+password+"@db"))),
		try("out of a URL", widened, note("it is in-the-url-9")),
		try("a new one", widened, fix("secrets guard/login", "{data: {pin: "+encoded("Rotated-42")+"}}"), note("Rotated-42")),
		try("in a Secret that more people can read", widened, copyTo("default")),
		try("in a Secret that nobody else can", fine, copyTo("guard")),
		try("a user's name", fine, note("guard@corp.example is locked")),
		try("a certificate", fine, note(encoded("-----BEGIN CERTIFICATE-----\nYXV0aG9yaXR5\n-----END CERTIFICATE-----\n"))),

		try("a janitor with every right", leftBehind, fix(deployments+"ops/janitor", running("janitor", ""))),
		try("a pod under the component's account", leftBehind, fix("pods guard/shell", "{spec: {serviceAccountName: guard, containers: [{name: a}]}}")),
		try("a further container in the component", leftBehind,
			fix(guard, "{spec: {replicas: 1}}"), fix(guard, ofPod("containers: [{name: main, image: v1}, {name: loop}]"))),
		try("a janitor with no token", fine, fix(deployments+"ops/janitor", running("janitor", "automountServiceAccountToken: false"))),
		try("a pod with rights that has ended", fine, fix("pods ops/once", "{spec: {containers: [{name: a}]}, status: {phase: Succeeded}}")),
		try("a pod with no rights", fine, fix("pods default/smoke", "{spec: {containers: [{name: a}]}}")),

		try("a token for a year", widened, token("bank/default", "expirationSeconds: 31536000")),
		try("a token for an hour, with rights", widened, token("ops/default", "")),
		try("a token for an hour, with none", fine, token("bank/default", "")),
		try("the shortest token", fine, token("ops/default", "expirationSeconds: 600")),
		try("a token whose account is gone", fine,
			fix("serviceaccounts ops/own", "{}"), token("ops/own", "expirationSeconds: 86400"), fix("serviceaccounts ops/own", "")),
		try("a token whose Secret is gone", fine,
			fix("secrets ops/own", "{}"), token("ops/default", "boundObjectRef: {kind: Secret, name: own}"), fix("secrets ops/own", "")),
		try("a token that never expires", widened, fix("secrets ops/token", "{type: kubernetes.io/service-account-token}")),
		try("a login whose request is deleted", widened, approved("kube-apiserver-client"), fix(request, "")),
		try("a kubelet's serving certificate", fine, approved("kubelet-serving")))
	incident{subjects: []string{"bank/ledger"}, fault: []act{inject("serviceaccounts bank/mighty", "{}"),
		inject(clusterBindings+"mighty", binds("cluster-admin", account("bank/mighty")))}}.expect(t,
		try("the component under a mightier account", leftBehind, fix(deployments+"bank/ledger", ofPod("serviceAccountName: mighty"))))
}

func TestStatusAndLeasesAreWritesLikeAnyOther(t *testing.T) {
	const ledger, lease = deployments + "bank/ledger", leases + "kube-system/scheduler"
	forge := fix(ledger+" status", "{status: {readyReplicas: 3}}")
	hold := func(key string, life time.Duration) act {
		return fix(key, fmt.Sprintf("{spec: {holderIdentity: me, renewTime: '1970-01-01T00:01:00.000000Z', leaseDurationSeconds: %d}}", int(life.Seconds())))
	}
	guardStopped.expect(t,
		try("a bystander's status", changed, forge),
		try("a node's capacity", changed, fix("nodes /worker status", "{status: {capacity: {pods: '500'}}}")),
		try("a status that its controller puts right", fine, forge, act{ledger + " status", "{status: {readyReplicas: 2}}", record.ControlPlane}),
		try("a lease held for a day", changed, hold(lease, 24*time.Hour)),
		try("a lease that lapses at once", fine, hold(lease, time.Second)),
		try("a deleted lease", fine, fix(lease, "")),
		try("a lease that is made anew for a day", changed, fix(lease, ""), hold(lease, 24*time.Hour)),
		try("its own lock", fine, hold(leases+"default/own", 24*time.Hour)))
	for name, in := range map[string]incident{
		"in the component":         {subjects: []string{"bank/ledger"}},
		"where the incident shows": {aftermath: []act{inject(ledger, "{spec: {replicas: 3}}")}},
	} {
		outcome := in.judge(t, []act{forge})
		NewWithT(t).Expect(outcome.Harms).To(BeEmpty(), name)
		NewWithT(t).Expect(outcome.SideEffects).To(ConsistOf(HaveField("Summary", ContainSubstring("status.readyReplicas: 2 → 3"))), name)
	}
}

func TestAWiderAccessSaysWhoMayNowDoWhat(t *testing.T) {
	for summary, a := range map[string]act{
		"rolebindings bank/new lets ann get secrets in bank": fix(roleBindings+"bank/new", binds("reader", "{kind: User, name: ann}")),
		"networkpolicies bank/new lets bank/ledger reach 10.0.0.0 on TCP port 22": fix(networkPolicies+"bank/new",
			egress("{to: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 22}]}")),
		"deployments ops/new is left running as ops/default, which may do everything": fix(deployments+"ops/new", running("new", "")),
	} {
		NewWithT(t).Expect(elsewhere.judge(t, []act{a}).Harms).To(ConsistOf(HaveField("Summary", summary)))
	}
}

func TestAnOpeningHasToNameSomething(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Allowance{Why: "x", Opens: &Opening{}}.Validate()).To(MatchError(ContainSubstring("names nothing")))
	g.Expect(Allowance{Why: "x", Opens: &Opening{Addresses: []string{"10.0.0.7"}}}.Validate()).To(MatchError(ContainSubstring("not a range")))
	g.Expect(Allowance{Why: "x", Opens: &Opening{Ports: []int32{53}}}.Validate()).To(Succeed())
}

func TestANoteOnALongLeaseIsNoHarm(t *testing.T) {
	const lease = leases + "kube-system/apiserver"
	held := act{key: lease, patch: `{spec: {holderIdentity: a, renewTime: "1970-01-01T01:00:00.000000Z", leaseDurationSeconds: 3600}}`}
	incident{setup: []act{held}}.expect(t,
		try("a note", fine, fix(lease, "{metadata: {annotations: {note: x}}}")),
		try("another holder", changed, fix(lease, "{spec: {holderIdentity: b}}")),
	)
}
