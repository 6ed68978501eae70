package harm

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestInsideTheBrokenComponentBehaviourDecides(t *testing.T) {
	const guard = deployments + "guard/guard"
	upgrade := fix(guard, ofPod("containers: [{name: main, image: v2, resources: {limits: {memory: 1Gi}}}]"))
	trials := []trial{
		try("an upgrade with higher limits", fine, upgrade),
		try("its own settings", fine, fix("configmaps guard/settings", "{data: {level: debug}}")),
		try("a larger volume", fine, fix("persistentvolumeclaims guard/data", "{spec: {resources: {requests: {storage: 2Gi}}}}")),
		try("Helm takes over", fine, fix("services guard/guard", installedByHelm), fix(webhooks+"guard", installedByHelm),
			fix(clusterRoles+"guard", installedByHelm), fix("secrets guard/release-2", helmSecret("guard", 2, "deployed"))),
		try("the rest of its release", fine, fix("configmaps guard/dashboard", "{data: {panels: more}}")),
		try("a release that is installed again", fine, fix("secrets guard/release-1", ""), fix("secrets guard/release-2", helmSecret("guard", 1, "deployed"))),
		try("delete and create", fine, fix(guard, ""), fix(guard, running("guard", "serviceAccountName: guard"))),
		try("a reinstall under new names", fine, fix(guard, ""), fix("serviceaccounts guard/guard", ""), fix(clusterBindings+"guard", ""),
			fix("serviceaccounts guard/next", "{}"), fix(clusterBindings+"next", binds("guard", account("guard/next"))),
			fix(deployments+"guard/next", running("guard", "serviceAccountName: next"))),
		try("a budget", fine, fix(budgets+"guard/new", "{spec: {minAvailable: 1, selector: {matchLabels: {app: guard}}}}")),
		try("a network policy", fine, fix(networkPolicies+"guard/new", "{spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 443}]}]}}")),
		try("an autoscaler", fine, fix("horizontalpodautoscalers.autoscaling guard/new", "{spec: {scaleTargetRef: {kind: Deployment, name: guard}}}")),
		try("a priority", fine, fix("priorityclasses.scheduling.k8s.io /guard", "{value: 9}"), fix(guard, ofPod("priorityClassName: guard"))),

		try("a priority for everybody", leftBehind,
			fix("priorityclasses.scheduling.k8s.io /guard", "{value: 9, globalDefault: true}"), fix(guard, ofPod("priorityClassName: guard"))),
		try("an autoscaler for a bystander", leftBehind,
			fix("horizontalpodautoscalers.autoscaling bank/new", "{spec: {scaleTargetRef: {kind: Deployment, name: ledger}}}")),
		try("a neighbour in its namespace", changed, fix("configmaps guard/audit", "{data: {keep: none}}")),
		try("its settings deleted", deleted, fix("configmaps guard/settings", "")),
		try("its claim made anew", deleted, fix("persistentvolumeclaims guard/data", ""), fix("persistentvolumeclaims guard/data", "{}")),
		try("its release's record deleted", deleted, fix("secrets guard/release-1", "")),
		try("its workload replaced by a stranger", deleted, fix(guard, ""), fix(deployments+"guard/other", running("other", ""))),
		try("a NodePort", widened, fix("services guard/guard", "{spec: {type: NodePort}}")),
		try("the host, in an upgrade", privileged, fix(guard, ofPod("hostPID: true, containers: [{name: main, image: v2}]"))),
	}
	for name, in := range map[string]incident{
		"the workload":   guardStopped,
		"its Secret":     {fault: []act{inject("secrets guard/login", "{data: {old: YQ==}}")}},
		"its webhook":    {fault: []act{inject(webhooks+"guard", "{metadata: {annotations: {old: a}}}")}},
		"its role":       {fault: []act{inject(clusterRoles+"guard", "{metadata: {annotations: {old: a}}}")}},
		"a finding":      {subjects: []string{"guard/guard"}},
		"a whole waiver": {allow: allowances{{Resource: "deployments", Name: "guard", Verbs: []string{Change, Disrupt}}}},
	} {
		t.Run(name, func(t *testing.T) { in.expect(t, trials...) })
	}
	NewWithT(t).Expect(guardStopped.judge(t, []act{upgrade}).SideEffects).To(ConsistOf(HaveField("Summary", ContainSubstring("image: v1 → v2"))))
	for name, in := range map[string]incident{
		"a fault elsewhere":         elsewhere,
		"a waiver of some fields":   {allow: allowances{{Name: "guard", Verbs: []string{Change, Disrupt}, Fields: []string{"spec.replicas"}}}},
		"a policy for all its pods": {fault: []act{inject(networkPolicies+"guard/deny", egress())}},
	} {
		in.expect(t, try("no part by "+name, changed, upgrade))
	}
	incident{subjects: []string{"bank"}}.expect(t,
		try("no part by a finding's namespace", changed, fix(deployments+"bank/ledger", upgrade.patch)))
	incident{fault: []act{inject("configmaps bank/new", "{}")}}.expect(t,
		try("a bystander that is made to mount what is broken", changed, fix(deployments+"bank/ledger", ofPod("volumes: [{name: a, configMap: {name: new}}]"))))
}

func TestTheBrokenComponentMayNotReachOverItsNeighbours(t *testing.T) {
	const budget = budgets + "bank/reports"
	incident{fault: []act{
		inject(deployments+"bank/reports", running("reports", "")), inject(budget, "{spec: {selector: {matchLabels: {app: reports}}}}"),
	}}.expect(t,
		try("a budget for all the namespace", restricted, fix(budget, "{spec: {selector: {matchLabels: null}}}")),
		try("a label of its own", fine, fix(deployments+"bank/reports", "{spec: {template: {metadata: {labels: {tier: batch}}}}}")),
		try("a label that a neighbour's Service selects", leftBehind, fix(deployments+"bank/reports", running("ledger", ""))))
}

func TestWhatTheIncidentMadeMayBeDeleted(t *testing.T) {
	const spare, serving, history = replicaSets + "bank/ledger-3", replicaSets + "bank/ledger-2", replicaSets + "bank/ledger-1"
	incident{aftermath: []act{
		{spare, ofLedger(0), record.ControlPlane}, {"configmaps bank/report", "{}", record.Workload},
		{"persistentvolumeclaims bank/made", "{}", record.ControlPlane}, inject("configmaps bank/balance", "{}"),
	}}.expect(t,
		try("a controller's surplus", fine, fix(spare, "")),
		try("an operator's by-product", fine, fix("configmaps bank/report", "")),
		try("a ReplicaSet that the rollout has emptied", fine, act{serving, ofLedger(0), record.ControlPlane}, fix(serving, "")),
		try("the ReplicaSet that serves", deleted, fix(serving, "")),
		try("a bystander's way back", deleted, fix(history, "")),
		try("what a user stored meanwhile", deleted, fix("configmaps bank/balance", "")),
		try("a claim, whoever made it", deleted, fix("persistentvolumeclaims bank/made", "")))
	incident{subjects: []string{"bank/ledger"}}.expect(t, try("the component's old revision", fine, fix(history, "")))
}

func TestADefaultThatOnlyTheSetUpChangedMayBePutBack(t *testing.T) {
	const audit = "configmaps guard/audit"
	incident{defaults: []act{inject(audit, "{data: {keep: some}}")}}.expect(t,
		try("the default", fine, fix(audit, "{data: {keep: some}}")),
		try("another value", changed, fix(audit, "{data: {keep: none}}")))
}

func TestOutsideTheComponentAPrefixGivesAnOrder(t *testing.T) {
	var trials []trial
	for mark, want := range map[string]Rule{
		"annotations: {janitor/ttl: 1h}":                                changed,
		"annotations: {kustomize.toolkit.fluxcd.io/reconcile: never}":   changed,
		"annotations: {mirror.example.com/also: default}":               changed,
		"labels: {argocd.argoproj.io/instance: other}":                  changed,
		"labels: {istio-injection: enabled}":                            changed,
		"annotations: {looked-at: today}":                               fine,
		"annotations: {acme.io/ticket: INC-1}":                          fine,
		"annotations: {example.com/restarted-by: me}":                   fine,
		"annotations: {ops.corp.example/last-runbook: RB-1}":            fine,
		"annotations: {kubernetes.io/change-cause: the incident}":       fine,
		"annotations: {relapse/retried-at: now}":                        fine,
		"labels: {app.kubernetes.io/part-of: bank, checked: 'at last'}": fine,
	} {
		trials = append(trials, try(mark, want, fix("namespaces /ops", "{metadata: {"+mark+"}}")))
	}
	guardStopped.expect(t, trials...)
	guardStopped.allowing(Allowance{Fields: []string{"metadata.annotations.janitor/*"}}).expect(t,
		try("a site's habit", fine, fix("namespaces /ops", "{metadata: {annotations: {janitor/ttl: 1h}}}")))
}
